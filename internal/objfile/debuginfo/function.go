package debuginfo

import (
	"sync"
	"sync/atomic"

	"gperf/internal/objfile"
)

// unitCode is what a unit says about its addresses.
type unitCode struct {
	owner     *unit // holds the entries: the unit itself or its split half
	lines     *lineTable
	functions objfile.Spans[*function]
}

// A function is a subprogram entry that has code.
type function struct {
	once  sync.Once
	self  call
	calls objfile.Spans[*call]
}

// A call is a node of a function's inline tree.
type call struct {
	caller     *call // nil for the function itself
	file, line uint64
	offset     uint64 // of its entry
	declared   atomic.Pointer[declaration]
}

type declaration struct {
	name string // the linkage name, if there is one
	line int
}

func (u *unit) readCode() *unitCode {
	code := &unitCode{owner: u}
	// The two halves are independent, and may each start by decompressing.
	var lines sync.WaitGroup
	lines.Go(func() { code.lines = u.readLineTable() })
	defer lines.Wait()
	if split := u.splitHalf(); split != nil {
		code.owner = split
	}
	code.functions = objfile.NewSpans(code.owner.findFunctions())
	return code
}

// findFunctions skips only inlined calls, since functions with code also hide
// in the local classes of other functions.
func (u *unit) findFunctions() (spans []objfile.Span[*function]) {
	c, abbrevs := u.in.file.Cursor(u.body()), u.abbrevs()
	c.MoveTo(u.rootOffset)
	var e entry
	for c.Len() > 0 && len(spans) < maxSpans {
		offset := c.Pos()
		switch a := abbrevs.next(&c); {
		case a == nil:
		case a.tag == tagSubprogram && a.hasCode:
			u.readEntry(&c, a, &e)
			var fn *function
			for start, end := range u.ranges(&e) {
				if fn == nil {
					fn = &function{self: call{offset: offset}}
				}
				spans = append(spans, objfile.Span[*function]{Start: start, End: end, Value: fn})
			}
		case a.tag == tagInlinedSubroutine && a.hasSibling:
			u.readEntry(&c, a, &e)
			c.MoveTo(max(e[attrSibling].number, c.Pos()))
		default:
			u.skipEntry(&c, a)
		}
	}
	return spans
}

// innermost returns the deepest call that holds addr.
func (fn *function) innermost(u *unit, addr uint64) *call {
	fn.once.Do(func() { fn.calls = objfile.NewSpans(fn.findCalls(u)) })
	if span := fn.calls.Find(addr); span != nil {
		return span.Value
	}
	return &fn.self
}

// findCalls lists the ranges of inlined calls, callers before callees.
func (fn *function) findCalls(u *unit) (spans []objfile.Span[*call]) {
	c, abbrevs := u.in.scan(u.body(), fn.self.offset), u.abbrevs()
	defer u.in.scanned(&c, fn.self.offset)
	root := abbrevs.next(&c)
	if root == nil || !root.hasChildren {
		return nil
	}
	u.skipEntry(&c, root)
	// The call that encloses each open entry; nil within a nested function.
	open := append(make([]*call, 0, 32), &fn.self)
	var e entry
	for len(open) > 0 && len(open) < objfile.MaxInlineDepth && len(spans) < maxSpans && c.Len() > 0 {
		offset, current := c.Pos(), open[len(open)-1]
		a := abbrevs.next(&c)
		switch {
		case a == nil:
			open = open[:len(open)-1]
			continue
		case a.tag == tagInlinedSubroutine && current != nil:
			u.readEntry(&c, a, &e)
			current = &call{caller: current, file: e[attrCallFile].number, line: e[attrCallLine].number, offset: offset}
			for start, end := range u.ranges(&e) {
				spans = append(spans, objfile.Span[*call]{Start: start, End: end, Value: current})
			}
		case a.tag == tagSubprogram:
			current = nil
			fallthrough
		default:
			u.skipEntry(&c, a)
		}
		if a.hasChildren {
			open = append(open, current)
		}
	}
	return spans
}

func (c *call) declaration(u *unit) *declaration {
	d := c.declared.Load()
	if d == nil {
		const maxReferences = 16
		d = u.readDeclaration(c.offset, maxReferences)
		c.declared.Store(d)
	}
	return d
}

// readDeclaration gathers a function's name and first line from an entry and
// those that it refers to, where the nearer entry has the last word.
func (u *unit) readDeclaration(offset uint64, hops int) *declaration {
	c := u.in.file.Cursor(u.body())
	c.MoveTo(offset)
	var e entry
	if a := u.abbrevs().next(&c); a != nil {
		u.readEntry(&c, a, &e)
	}
	inherited := &declaration{}
	if other, at := u.follow(e[attrOrigin]); other != nil && hops > 0 {
		known, ok := other.declarations.Load(at)
		if !ok {
			known, _ = other.declarations.LoadOrStore(at, other.readDeclaration(at, hops-1))
		}
		inherited = known.(*declaration)
	}
	d := *inherited
	if name := u.text(e[attrLinkageName], u.body()); name != "" {
		d.name = name
	} else if d.name == "" {
		d.name = u.text(e[attrName], u.body())
	}
	if e[attrDeclLine].form != 0 {
		d.line = int(uint32(e[attrDeclLine].number))
	}
	if d == *inherited {
		return inherited
	}
	return &declaration{d.name, d.line}
}
