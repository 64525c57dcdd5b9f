/* The kernel's fields that the programs read. Their offsets are set at load time. */
#pragma once
#include <gperf.h>

#define OFFSET(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)

struct qstr {
	const char *name;
} __relocatable;

struct super_block {
	unsigned long s_magic;
} __relocatable;

struct inode {
	unsigned long i_ino;
} __relocatable;

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
} __relocatable;

struct vfsmount {
	struct dentry *mnt_root;
} __relocatable;

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
} __relocatable;

struct path {
	void *mnt, *dentry;
};

struct file {
	struct path f_path;
} __relocatable;

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
} __relocatable;

struct files_struct {
	struct fdtable *fdt;
} __relocatable;

struct mm_struct {
	unsigned long arg_start, arg_end;
} __relocatable;

struct linux_binprm {
	const char *filename, *interp, *fdpath;
} __relocatable;

struct thread_info {
	unsigned long flags;
	u32 status; /* x86 only */
} __relocatable;

struct task_struct {
	struct thread_info thread_info;
	unsigned int __state;
	struct mm_struct *mm;
	struct files_struct *files;
} __relocatable;

#define X86_STATUS_COMPAT 2
#define ARM64_FLAG_32BIT (1 << 22)

struct pt_regs___x86 {
	unsigned long bp, bx, r10, r9, r8, cx, dx, si, di, orig_ax;
} __relocatable;

struct pt_regs___arm64 {
	u64 regs[31], orig_x0;
	s32 syscallno;
} __relocatable;
