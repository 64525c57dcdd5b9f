//go:build !linux

package symbol

import "gperf/internal/objfile"

// Nothing that runs here can have been recorded.

func thisMachine() machine { return machine{} }

// LoadedModuleID returns nil: there are no Linux modules here.
func LoadedModuleID(string) []byte { return nil }

// RunningVDSO returns nil: there is no Linux vDSO here.
func RunningVDSO() *objfile.File { return nil }

func inodeOf(*openFile) inode { return inode{} }

func descriptorLimit() int { return 8192 }
