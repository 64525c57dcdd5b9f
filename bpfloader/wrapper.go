package bpfloader

import (
	"slices"
	"syscall"

	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"

	"gperf/probe"
)

// A wrapper is the program that the kernel calls. It checks the task, fetches
// the arguments, and calls the object's program as a function.

// Gate returns instructions that fall through if the current task is one that
// programs are to act for, and otherwise jump to the label skip. They may
// overwrite R0 to R5.
type Gate func(skip string) asm.Instructions

// Offsets in the array of counters that an object's wrappers share. One for
// each event's period follows them.
const (
	fallbackCounter = 8 * iota
	ringLossCounter
	periodCounters
)

// enter starts a wrapper, which goes to skip for other tasks.
func (c *code) enter(gate Gate, skip string) {
	c.add(asm.Mov.Reg(contextRegister, asm.R1))
	if gate != nil {
		c.add(gate(skip)...)
	}
}

// call calls a program and leaves its verdict, of whatever width, in R0.
func (c *code) call(program *Program) {
	c.add(asm.Mov.Reg(asm.R1, contextRegister), asm.Call.Label(program.Name))
	if function := btf.FuncMetadata(&program.spec.Instructions[0]); function != nil {
		if prototype, _ := function.Type.(*btf.FuncProto); prototype != nil {
			switch size, _ := btf.Sizeof(prototype.Return); size {
			case 0:
				c.add(asm.Mov.Imm(asm.R0, 0))
				return
			case 8:
				return
			}
		}
	}
	c.extract(0, 32, true)
}

// eventWrapper holds what the wrapper of one event refers to.
type eventWrapper struct {
	event *Event
	gate  Gate
	// counters and emitters are maps. The wrapper's emitter is in the given slot.
	counters, emitters, slot int
	// periodCounter is an offset in counters.
	periodCounter int
	hasRings      bool
	// fetches are the arguments for the program.
	fetches []probe.Fetch
}

// wrap returns the wrapper, followed by the program's instructions.
func (w eventWrapper) wrap(body asm.Instructions) asm.Instructions {
	c := &code{}
	done, fellBack, keep := c.label(), c.label(), c.label()
	c.enter(w.gate, done)
	if w.event.Program.Kind == Probe {
		c.prologue(w.fetches)
	}
	c.call(w.event.Program)
	c.add(asm.JEq.Imm(asm.R0, 0, done))
	if w.hasRings { // what bpf_ringbuf_output returns for a full ring
		c.add(asm.JEq.Imm(asm.R0, -int32(syscall.EAGAIN), fellBack))
	}
	c.add(asm.JNE.Imm(asm.R0, -int32(syscall.ENOSPC), keep))
	c.mark(fellBack)
	c.increment(w.counters, fallbackCounter)
	c.mark(keep)
	if w.event.Period > 1 {
		c.increment(w.counters, w.periodCounter)
		c.add(asm.Add.Imm(asm.R2, 1), asm.Mov.Imm32(asm.R1, int32(w.event.Period)), asm.Mod.Reg(asm.R2, asm.R1), asm.JNE.Imm(asm.R2, 0, done))
	}
	c.add(asm.Mov.Reg(asm.R1, contextRegister), asm.LoadMapPtr(asm.R2, w.emitters), asm.Mov.Imm(asm.R3, int32(w.slot)), asm.FnTailCall.Call())
	// 1 lets the event through to every other tracer.
	c.mark(done)
	c.exit(1)
	return c.calling(w.event.Program, body)
}

// calling returns c as a program's entry, followed by the instructions that
// c.call refers to. They become a static function, which the verifier checks
// with the arguments that it gets.
func (c *code) calling(program *Program, body asm.Instructions) asm.Instructions {
	function := *btf.FuncMetadata(&body[0])
	function.Linkage = btf.StaticFunc
	return slices.Concat(c.function(program.Name+"_entry"), asm.Instructions{btf.WithFuncMetadata(body[0], &function)}, body[1:])
}

// before returns a program's instructions with c as their new start.
func (c *code) before(body asm.Instructions) asm.Instructions {
	c.add(asm.Mov.Reg(asm.R1, contextRegister), btf.WithFuncMetadata(body[0], nil).WithSymbol(""))
	return slices.Concat(c.function(body[0].Symbol()), body[1:])
}

// gated puts the gate in front of a program whose result means nothing.
func gated(body asm.Instructions, gate Gate) asm.Instructions {
	c := &code{}
	skip, run := c.label(), c.label()
	c.enter(gate, skip)
	c.add(asm.Mov.Imm(asm.R0, 0), asm.JEq.Imm(asm.R0, 0, run))
	c.mark(skip)
	c.exit(0)
	c.mark(run)
	return c.before(body)
}

// withPrologue makes a program fetch its own arguments.
func withPrologue(body asm.Instructions, fetches []probe.Fetch) asm.Instructions {
	c := &code{}
	c.add(asm.Mov.Reg(contextRegister, asm.R1))
	c.prologue(fetches)
	return c.before(body)
}

// relay stands in for a program that needs all of the stack, by a tail call of
// the first entry of a program array. The result comes back to relay's caller.
func relay(program *Program, array int) asm.Instructions {
	c := &code{}
	c.add(asm.LoadMapPtr(asm.R2, array), asm.Mov.Imm(asm.R3, 0), asm.FnTailCall.Call(),
		// The verifier must not learn what this returns, or it would drop the
		// code for other results as dead.
		asm.FnGetPrandomU32.Call(), asm.Return())
	return c.function(program.Name)
}

// body returns a copy of the program's instructions in which every function
// has a type, as those of an object built without -g do not.
func (p *Program) body() asm.Instructions {
	body := slices.Clone(p.spec.Instructions)
	for i := range body {
		if name := body[i].Symbol(); name != "" && btf.FuncMetadata(&body[i]) == nil {
			body[i] = declare(body[i], name)
		}
	}
	return body
}

// redirect turns every call of a helper into an instruction of the same size,
// so that no jump moves. It reports whether there was any.
func redirect(body asm.Instructions, helper asm.BuiltinFunc, to asm.Instruction) (found bool) {
	for i, old := range body {
		if old.IsBuiltinCall() && old.Constant == int64(helper) {
			body[i], found = replace(old, to), true
		}
	}
	return found
}

func calls(body asm.Instructions, helpers ...asm.BuiltinFunc) bool {
	return slices.ContainsFunc(body, func(i asm.Instruction) bool {
		return i.IsBuiltinCall() && slices.Contains(helpers, asm.BuiltinFunc(i.Constant))
	})
}
