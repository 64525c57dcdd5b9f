package symbol

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"gperf/internal/objfile"
)

func thisMachine() machine {
	var name unix.Utsname
	var uptime unix.Timespec
	if unix.Uname(&name) != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return machine{}
	}
	return machine{
		hostname: unix.ByteSliceToString(name.Nodename[:]),
		release:  unix.ByteSliceToString(name.Release[:]),
		kernelID: RunningKernelID(),
		booted:   time.Now().Add(-time.Duration(uptime.Nano())),
	}
}

// RunningKernelID returns the build ID of the running kernel, or nil.
func RunningKernelID() []byte { return objfile.ReadNotesBuildID("/sys/kernel/notes") }

// LoadedModuleID returns the build ID of a loaded kernel module, or nil.
func LoadedModuleID(name string) []byte {
	return objfile.ReadNotesBuildID(under("/sys/module", name+"/notes/.note.gnu.build-id"))
}

// RunningVDSO returns the vDSO that the kernel gave this process, or nil.
func RunningVDSO() *objfile.File {
	const sysinfoHeader = 33 // AT_SYSINFO_EHDR
	vector, _ := unix.Auxv()
	for _, entry := range vector {
		if entry[0] != sysinfoHeader || entry[1] == 0 {
			continue
		}
		// The image is read in place because a process that was given
		// capabilities may not open its own /proc/self/mem.
		start := (*byte)(unsafe.Add(nil, entry[1]))
		f, _ := objfile.FromBytes("[vdso]", unsafe.Slice(start, objfile.ImageSize(unsafe.Slice(start, 64))))
		return f
	}
	return nil
}

func inodeOf(f *openFile) inode {
	stat := f.info.Sys().(*syscall.Stat_t)
	here := inode{major: unix.Major(stat.Dev), minor: unix.Minor(stat.Dev), number: stat.Ino, changed: time.Unix(stat.Ctim.Unix())}
	var system unix.Statfs_t
	here.overlaid = unix.Fstatfs(int(f.file.Fd()), &system) == nil && system.Type == unix.OVERLAYFS_SUPER_MAGIC
	// FS_IOC_GETVERSION differs from FS_IOC_GETFLAGS only in its letter.
	const getVersion = unix.FS_IOC_GETFLAGS&^0xff00 | 'v'<<8
	var generation uint64 // the request declares a long, but is given an int
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, f.file.Fd(), getVersion, uintptr(unsafe.Pointer(&generation))); errno == 0 {
		here.generation = uint64(*(*uint32)(unsafe.Pointer(&generation)))
	}
	var more unix.Statx_t
	if unix.Statx(int(f.file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &more) == nil && more.Mask&unix.STATX_BTIME != 0 {
		here.born = time.Unix(more.Btime.Sec, int64(more.Btime.Nsec))
	}
	return here
}

func descriptorLimit() int {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<16))
}
