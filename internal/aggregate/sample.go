package aggregate

import (
	"sync"
	"unsafe"
)

// Sample is the sum of the recorded samples that agree in all else.
//
// Samples are the bulk of a report's memory. Each is followed there by its
// stack, so it holds no pointer, and it must not be copied.
type Sample struct {
	_             [0]sync.Mutex // lets go vet find copies
	Count, Period uint64
	// order holds the serial number of the earliest sample in the sum, and in
	// its low depthBits the stack's length. drain replaces the number by a rank.
	order uint64
	// Thread and Event are indexes into Threads and Events.
	Thread uint32
	Event  uint16
	// CPU is NoCPU unless Options asked for it and the recording has it.
	CPU int16
}

// NoCPU is the CPU of a sample that does not say.
const NoCPU = -1

const (
	// depthBits is ample, since a stack comes from two records at most.
	depthBits   = 16
	sampleWords = int(unsafe.Sizeof(Sample{}) / 8)
)

// NewSample returns a sample of the first thread and event.
func NewSample(count, period uint64, stack ...uint32) *Sample {
	s := placeSample(make([]uint64, wordsFor(len(stack))), len(stack), 0)
	s.Count, s.Period, s.CPU = count, period, NoCPU
	copy(s.Stack(), stack)
	return s
}

func wordsFor(depth int) int { return sampleWords + (depth+1)/2 }

func sampleAt(words []uint64) *Sample { return (*Sample)(unsafe.Pointer(&words[0])) }

// placeSample starts a sample in words, which have room for its stack.
func placeSample(words []uint64, depth int, serial uint64) *Sample {
	s := sampleAt(words[:wordsFor(depth)])
	s.order = serial<<depthBits | uint64(depth)
	return s
}

// Stack returns indexes into Locations, innermost first. It is never empty.
func (s *Sample) Stack() []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Add(unsafe.Pointer(s), 8*sampleWords)), s.order%(1<<depthBits))
}

func (s *Sample) serial() uint64 { return s.order >> depthBits }

// identity returns the bytes from Thread to the end of a stack of that depth.
func (s *Sample) identity(depth uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&s.Thread)), 8+4*depth)
}
