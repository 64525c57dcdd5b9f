package unwind

// followChain goes on beyond the stack copy with the kernel's frame-pointer
// chain, and reports whether that reached the bottom. The last frame, whose
// rule is r, keeps its return address just above the address record.
//
// That is sound only if the kernel passed through record, and only for as long
// as each function links its frame: one that does not would hide its caller.
func (u *Unwinder) followChain(record uint64, r *rule) bool {
	for _, pc := range u.chainFrom(record) {
		if _, r = u.enter(pc, r); r == nil {
			return false
		}
		if !r.linked {
			return r.kind == outermost
		}
	}
	return false
}

// chainFrom retraces the kernel's walk through the stack copy, and returns
// the return addresses that it found from record on.
func (u *Unwinder) chainFrom(record uint64) []uint64 {
	chain := u.sample.Chain
	if len(chain) == 0 || chain[0] != u.path[0].pc {
		return nil
	}
	link, ok := u.sampled(u.abi.fp)
	for i := 1; ok && i < len(chain); i++ {
		switch {
		case link == record:
			return chain[i:]
		case link == u.path[0].sp-8 && u.sample.Arch == ARM64:
			// Go keeps each link just below its frame, so the first is not in the copy.
			link = u.path[0].cfa - 8
		default:
			link, ok = u.load(link)
		}
	}
	return nil
}
