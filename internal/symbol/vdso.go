package symbol

import "gperf/internal/objfile"

func (b *Binary) loadVDSO() (source, string) {
	s, id := b.store, b.recordedID()
	object := RunningVDSO()
	switch {
	case object == nil:
	case id != "" && sameBuildID(id, object.BuildID()):
	case id == "" && b.Ref.Low == (object.WordSize == 4) && s.onThisKernel():
		id = string(object.BuildID())
	default:
		object = nil
	}
	var debug *objfile.File
	if id != "" {
		if object == nil {
			object = s.openWithID(id, s.cached(id, "vdso"), s.cached(id, ""))
		}
		debug = s.findDebugFile(object, id, b.Ref.Path)
	}
	if object == nil && debug == nil {
		return nil, "it belongs to another kernel or a 32-bit process; bring it along with perf archive"
	}
	im := s.imageOf(object, debug, b.Ref.Path)
	if im.stripped() {
		return im, "it names only its entry points; install the kernel's debug symbols"
	}
	return im, ""
}
