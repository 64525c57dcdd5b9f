package taskset

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// Check returns instructions that fall through when the current task is
// selected and jump to the label skip when it is not. They suit every kind of
// tracing program, overwrite R0 to R5, use no stack and define no label.
func (s *Set) Check(skip string) asm.Instructions {
	return slices.Concat(s.checkState(allowed, filtered|launching, skip), s.checkPlace(skip))
}

// functionName is the function that bpf/taskset.h declares.
const functionName = "task_selected"

// Link defines task_selected, which bpf/taskset.h declares, in each program
// of collection that calls it.
func (s *Set) Link(collection *ebpf.CollectionSpec) {
	const skip = functionName + "_no"
	body := slices.Concat(
		s.checkState(allowed|launching, filtered, skip),
		s.checkPlace(skip),
		s.loadState(),
		asm.Instructions{
			// TASK_SELECTED is 1 and TASK_LAUNCHING is 2.
			asm.And.Imm(asm.R0, launching),
			asm.RSh.Imm(asm.R0, 1),
			asm.Add.Imm(asm.R0, 1),
			asm.Return(),
			asm.Mov.Imm(asm.R0, 0).WithSymbol(skip),
			asm.Return(),
		})
	// The kernel wants a type and a source line for every function, or for none.
	signature := &btf.FuncProto{Return: &btf.Int{Name: "int", Size: 4, Encoding: btf.Signed}}
	body[0] = btf.WithFuncMetadata(body[0], &btf.Func{Name: functionName, Type: signature}).
		WithSymbol(functionName).WithSource(asm.Comment(functionName))
	for _, program := range collection.Programs {
		if slices.Contains(program.Instructions.FunctionReferences(), functionName) {
			program.Instructions = append(program.Instructions, body...)
		}
	}
}

// loadState leaves the current task's state in R0.
func (s *Set) loadState() asm.Instructions {
	return asm.Instructions{
		asm.FnGetCurrentPidTgid.Call(),
		asm.And.Imm(asm.R0, maxTasks-1),
		asm.LoadMapValue(asm.R1, s.table().FD(), 0),
		asm.Add.Reg(asm.R1, asm.R0),
		asm.LoadMem(asm.R0, asm.R1, 0, asm.Byte),
	}
}

// checkState skips a task that has an unwanted bit or none of the wanted ones.
func (s *Set) checkState(wanted, unwanted int32, skip string) asm.Instructions {
	check := append(s.loadState(), asm.JSet.Imm(asm.R0, unwanted, skip))
	if s.spec.All {
		return check
	}
	return append(check, asm.And.Imm(asm.R0, wanted), asm.JEq.Imm(asm.R0, 0, skip))
}

// checkPlace skips a task on another CPU or in another cgroup.
func (s *Set) checkPlace(skip string) asm.Instructions {
	var check asm.Instructions
	if len(s.spec.CPUs) > 0 {
		var tests []asm.Instructions
		for _, cpu := range s.spec.CPUs {
			tests = append(tests, asm.Instructions{asm.JEq.Imm32(asm.R0, int32(cpu), "")})
		}
		check = append(append(check, asm.FnGetSmpProcessorId.Call()), anyOf(tests, skip)...)
	}
	if s.cgroups != nil {
		var tests []asm.Instructions
		for i := range s.spec.Cgroups {
			tests = append(tests, asm.Instructions{
				asm.LoadMapPtr(asm.R1, s.cgroups.FD()),
				asm.Mov.Imm(asm.R2, int32(i)),
				asm.FnCurrentTaskUnderCgroup.Call(),
				asm.JEq.Imm(asm.R0, 1, ""),
			})
		}
		check = append(check, anyOf(tests, skip)...)
	}
	return check
}

// anyOf joins tests, each ending in a jump that is taken on a match, so that
// a match falls out of the end and no match goes to skip.
func anyOf(tests []asm.Instructions, skip string) asm.Instructions {
	joined := asm.Instructions{asm.Ja.Label(skip)}
	for _, test := range slices.Backward(tests) {
		jump := &test[len(test)-1]
		jump.Metadata, jump.Offset = asm.Metadata{}, int16(joined.Size()/asm.InstructionSize)
		joined = append(test, joined...)
	}
	return joined
}
