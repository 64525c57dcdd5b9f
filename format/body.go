package format

// Body is a decoded record other than a sample: a pointer to one of this
// package's record structs.
type Body interface {
	// header gives the record's type, and the flags that its layout implies.
	header() (RecordType, Misc)
	code(*codec, bodyContext)
}

// bodyContext is what a body's layout can depend on.
type bodyContext struct {
	kind  RecordType
	misc  Misc
	event *Event
}

func newBody(kind RecordType) Body {
	switch kind {
	case RecordMmap, RecordMmap2:
		return &Mmap{Plain: kind == RecordMmap}
	case RecordLost:
		return new(Lost)
	case RecordComm:
		return new(Comm)
	case RecordExit:
		return new(Exit)
	case RecordThrottle, RecordUnthrottle:
		return &Throttle{Ended: kind == RecordUnthrottle}
	case RecordFork:
		return new(Fork)
	case RecordRead:
		return new(Read)
	case RecordAux:
		return new(Aux)
	case RecordItraceStart:
		return new(ItraceStart)
	case RecordLostSamples:
		return new(LostSamples)
	case RecordSwitch, RecordSwitchCPUWide:
		return &Switch{CPUWide: kind == RecordSwitchCPUWide}
	case RecordNamespaces:
		return new(Namespaces)
	case RecordKsymbol:
		return new(Ksymbol)
	case RecordBPFEvent:
		return new(BPFEvent)
	case RecordCgroup:
		return new(Cgroup)
	case RecordTextPoke:
		return new(TextPoke)
	case RecordAuxOutputHWID:
		return new(AuxOutputHWID)
	case RecordCallchainDeferred:
		return new(DeferredCallchain)
	case RecordBuildID:
		return new(BuildID)
	case RecordIDIndex:
		return new(IDIndex)
	case RecordThreadMap:
		return new(ThreadMap)
	case RecordEventUpdate:
		return new(EventUpdate)
	case RecordTimeConv:
		return new(TimeConv)
	}
	return nil
}

// either picks a when cond holds, and b otherwise.
func either[T any](cond bool, a, b T) T {
	if cond {
		return a
	}
	return b
}
