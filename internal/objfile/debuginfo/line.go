package debuginfo

import (
	"math"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"gperf/internal/objfile"
)

// A lineTable is a unit's decoded line program.
type lineTable struct {
	buildDir  string
	dirs      []string
	files     []sourceFile
	paths     []atomic.Pointer[string] // of files, once joined
	rows      []lineRow
	sequences objfile.Spans[sequence]
}

type sourceFile struct {
	name string
	dir  uint64
}

// A lineRow holds from its address to that of the next.
type lineRow struct {
	addr       uint64
	file, line uint32
}

// A sequence is a run of rows whose addresses only rise.
type sequence struct{ first, end int }

// lineProgram holds the parameters of the state machine.
type lineProgram struct {
	instructionSize uint64
	lineBase        int8
	lineRange       uint8
	opcodeBase      uint8
	operandCounts   []byte
}

func (t *lineTable) find(addr uint64) (file string, line int) {
	span := t.sequences.Find(addr)
	if span == nil {
		return "", 0
	}
	rows := t.rows[span.Value.first:span.Value.end]
	row := rows[sort.Search(len(rows)-1, func(i int) bool { return rows[i+1].addr > addr })]
	return t.fileName(uint64(row.file)), int(row.line)
}

// fileName joins a file's name to its folder on first use: a unit lists many
// more headers than it has code from.
func (t *lineTable) fileName(index uint64) string {
	if index >= uint64(len(t.files)) || t.files[index].name == "" {
		return ""
	}
	f := &t.files[index]
	if path := t.paths[index].Load(); path != nil {
		return *path
	}
	path := f.name
	if f.dir < uint64(len(t.dirs)) {
		path = join(t.dirs[f.dir], path)
	}
	if f.dir != 0 { // folder 0 is the build folder itself
		path = join(t.buildDir, path)
	}
	t.paths[index].Store(&path)
	return path
}

// join leaves ".." in place, because the folder before it may be a link.
func join(dir, name string) string {
	if dir == "" || strings.HasPrefix(name, "/") {
		return name
	}
	return strings.TrimSuffix(dir, "/") + "/" + name
}

func (u *unit) readLineTable() *lineTable {
	t := &lineTable{buildDir: u.text(u.root[attrBuildDir], u.head)}
	at := u.root[attrLineTable]
	work := &u.in.data.work
	if at.form == 0 || !work.Spend(0) {
		return t
	}
	f := u.in.file
	section := f.Section(".debug_line")
	data := section.Range(at.number, sizeAt(f, section, at.number))
	const rowSize = 16 // which one byte can make
	work.Spend(rowSize * uint64(len(data)))
	c, e := f.Cursor(data), u.encoding
	p, programAt := e.readLineHeader(&c)
	if e.version >= 5 {
		for _, dir := range u.readPathTable(&c, e, data) {
			t.dirs = append(t.dirs, dir.name)
		}
		t.files = u.readPathTable(&c, e, data)
	} else {
		t.readPathLists(&c)
	}
	t.paths = make([]atomic.Pointer[string], len(t.files))
	if c.MoveTo(programAt); !c.Failed() && p.lineRange != 0 {
		t.run(&p, &c, u.in.data)
	}
	return t
}

// readLineHeader reads up to the tables of paths, and takes over the line
// table's own version and offset size.
func (e *encoding) readLineHeader(c *objfile.Cursor) (p lineProgram, programAt uint64) {
	_, e.offsetSize = readLength(c)
	if e.version = int(c.U16()); e.version >= 5 {
		c.Skip(2) // address and segment sizes
	}
	headerSize := c.Uint(e.offsetSize)
	programAt = c.Pos() + headerSize
	p = lineProgram{instructionSize: uint64(c.U8())}
	if e.version >= 4 {
		c.Skip(1) // operations in one instruction
	}
	c.Skip(1) // whether rows start as statements
	p.lineBase, p.lineRange, p.opcodeBase = int8(c.U8()), c.U8(), c.U8()
	p.operandCounts = c.Bytes(uint64(p.opcodeBase) - 1)
	return p, programAt
}

// A column is one part of each entry in a table of paths.
type column struct {
	content uint64
	form    form
}

// readColumns fails on a form that DWARF does not allow in these tables.
func readColumns(c *objfile.Cursor) []column {
	columns := make([]column, c.U8())
	for i := range columns {
		content, code := c.ULEB(), c.ULEB()
		switch columns[i] = (column{content, form(min(code, math.MaxUint16))}); columns[i].form {
		case formString, formStrp, formLineStrp, formStrpSup, formGNUStrpAlt, formStrx, formStrx1, formStrx2, formStrx3, formStrx4,
			formData1, formData2, formData4, formData8, formData16, formUdata, formBlock:
		default:
			c.Fail()
		}
	}
	return columns
}

// PathsFit reports whether the line table at c holds as many folders and files
// as it declares. The standard library's reader takes that on trust.
func PathsFit(c objfile.Cursor) bool {
	var e encoding
	if e.readLineHeader(&c); e.version < 5 {
		return true
	}
	for range 2 {
		columns, count := readColumns(&c), c.ULEB()
		if count > uint64(c.Len()) {
			return false
		}
		for ; count > 0 && !c.Failed(); count-- {
			for _, column := range columns {
				if column.form == formGNUStrpAlt { // which that reader does not step over
					return false
				}
				e.readValue(&c, column.form)
			}
		}
	}
	return !c.Failed()
}

// readPathTable reads the folders or the files of DWARF 5.
func (u *unit) readPathTable(c *objfile.Cursor, e encoding, data []byte) (files []sourceFile) {
	const contentPath, contentDir = 1, 2
	columns := readColumns(c)
	count := min(c.ULEB(), uint64(c.Len()))
	if !u.in.data.work.Spend(count * 8 * uint64(len(columns))) {
		return nil
	}
	for range count {
		var file sourceFile
		for _, column := range columns {
			switch v := e.readValue(c, column.form); column.content {
			case contentPath:
				file.name = u.text(v, data)
			case contentDir:
				file.dir = v.number
			}
		}
		files = append(files, file)
	}
	return files
}

// readPathLists reads the folders and files of earlier versions, which both
// count from one.
func (t *lineTable) readPathLists(c *objfile.Cursor) {
	t.dirs, t.files = []string{t.buildDir}, []sourceFile{{}}
	for dir := c.CString(); dir != ""; dir = c.CString() {
		t.dirs = append(t.dirs, dir)
	}
	for name := c.CString(); name != ""; name = c.CString() {
		t.files = append(t.files, sourceFile{name: name, dir: c.ULEB()})
		c.ULEB() // time
		c.ULEB() // size
	}
}

func (t *lineTable) run(p *lineProgram, c *objfile.Cursor, d *Data) {
	const (
		opExtended       = 0
		opCopy           = 1
		opAdvancePC      = 2
		opAdvanceLine    = 3
		opSetFile        = 4
		opConstAddPC     = 8
		opFixedAdvancePC = 9
		opEndSequence    = 1 // extended
		opSetAddress     = 2 // extended
	)
	var sequences []objfile.Span[sequence]
	rows, first := make([]lineRow, 0, c.Len()/8), 0
	row := lineRow{file: 1, line: 1}
	emit := func() {
		switch last := len(rows) - 1; {
		case last >= first && rows[last].addr == row.addr:
			rows[last] = row
		case last < first || rows[last].line != row.line || rows[last].file != row.file:
			rows = append(rows, row)
		}
	}
	for c.Len() > 0 {
		switch op := c.U8(); {
		case op >= p.opcodeBase:
			op -= p.opcodeBase
			row.addr += uint64(op/p.lineRange) * p.instructionSize
			row.line += uint32(int32(p.lineBase) + int32(op%p.lineRange))
			emit()
		case op == opCopy:
			emit()
		case op == opAdvancePC:
			row.addr += c.ULEB() * p.instructionSize
		case op == opAdvanceLine:
			row.line += uint32(c.SLEB())
		case op == opSetFile:
			row.file = uint32(c.ULEB())
		case op == opConstAddPC:
			row.addr += uint64((255-p.opcodeBase)/p.lineRange) * p.instructionSize
		case op == opFixedAdvancePC:
			row.addr += uint64(c.U16())
		case op == opExtended:
			switch operands := c.Sub(c.ULEB()); operands.U8() {
			case opSetAddress:
				row.addr = operands.Uint(operands.Len())
			case opEndSequence:
				if len(rows) > first && d.isCode(rows[first].addr, row.addr) {
					sequences = append(sequences, objfile.Span[sequence]{Start: rows[first].addr, End: row.addr, Value: sequence{first, len(rows)}})
					first = len(rows)
				}
				rows, row = rows[:first], lineRow{file: 1, line: 1}
			}
		default:
			for range p.operandCounts[op-1] {
				c.ULEB()
			}
		}
	}
	t.rows, t.sequences = slices.Clone(rows[:first]), objfile.NewSpans(sequences)
}
