package unwind

// A rule says how to get from the frame at one address to its caller's. Rules
// are immutable, and addresses that unwind alike share one.
type rule struct {
	kind ruleKind
	// interrupted marks a frame that was entered by a signal, not by a call.
	// Its caller's address is that of the next instruction to run.
	interrupted bool
	// trampoline marks code that is returned to without having made a call.
	trampoline bool
	// guessed marks a rule that no table vouches for. Its result is checked.
	guessed bool
	// linked marks a frame that the frame pointer points into, at the pair of
	// its caller's frame pointer and its return address.
	linked bool

	// cfa, the canonical frame address, is the caller's stack pointer.
	cfa           location
	returnAddress location
	saved         [registerCount]location // the caller's registers
	expressions   *frameSection           // nil unless a location needs it
}

type ruleKind uint8

const (
	deadEnd     ruleKind = iota // the caller cannot be known
	outermost                   // there is no caller
	described                   // the locations lead to the caller
	undescribed                 // a frame pointer is the only hope
	frameless                   // undescribed, but with its caller still in the link register
	switched                    // the frame pointer leads back to another stack
)

// A location says where a value is. It has no padding, so that a rule hashes
// as one run of bytes.
type location struct {
	kind     locationKind
	register uint16
	offset   int32 // for an expression, its position in the section
}

type locationKind uint16

const (
	unchanged    locationKind = iota
	undefined                 // declared to have no value
	lost                      // not recoverable
	atCFA                     // in memory at CFA+offset
	isCFA                     // the value CFA+offset
	atRegister                // in memory at register+offset
	isRegister                // the value register+offset
	atExpression              // in memory at an expression's result
	isExpression              // an expression's result
)

// locate makes a location from untrusted numbers.
func locate(kind locationKind, register uint64, offset int64) location {
	if register >= registerCount || int64(int32(offset)) != offset {
		return location{kind: lost}
	}
	return location{kind, uint16(register), int32(offset)}
}

// entryRule describes a function that has done nothing to its caller's state
// but push some bytes.
func entryRule(arch Arch, pushed int64) rule {
	if arch == ARM64 {
		return rule{kind: described, cfa: locate(isRegister, arm64SP, pushed), returnAddress: locate(isRegister, arm64LR, 0)}
	}
	return rule{kind: described, cfa: locate(isRegister, amd64SP, pushed+8), returnAddress: locate(atCFA, 0, -8)}
}

// framePointerRule describes a frame of which only the frame pointer is known.
func framePointerRule(arch Arch, kind ruleKind) rule {
	fp := uint64(abis[arch].fp)
	r := rule{kind: kind, guessed: kind == undescribed, linked: true}
	r.cfa, r.returnAddress = locate(isRegister, fp, 16), locate(atCFA, 0, -8)
	for i := range r.saved {
		r.saved[i].kind = lost
	}
	r.saved[fp] = locate(atCFA, 0, -16)
	return r
}
