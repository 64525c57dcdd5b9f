package event

import (
	"fmt"
	"path/filepath"
	"strings"
)

const modifierLetters = "ukhpPGHISDe"

// Parse splits -e arguments into specs, numbered in order. Each argument is a
// comma-separated list of events and {groups}. Errors are *SyntaxError.
//
// Parse looks at the file system only to settle where a path ends.
func Parse(arguments ...string) ([]*Spec, error) {
	var specs []*Spec
	for _, argument := range arguments {
		p := parser{text: argument}
		more, err := p.list(nil)
		if err != nil {
			return nil, err
		}
		if p.rest() != "" {
			return nil, p.errorf("expected a comma before %q", p.rest())
		}
		specs = append(specs, more...)
	}
	for i, spec := range specs {
		spec.Index = i
	}
	return specs, nil
}

type parser struct {
	text string
	pos  int
}

func (p *parser) rest() string { return p.text[p.pos:] }

func (p *parser) errorf(format string, args ...any) error {
	return &SyntaxError{Argument: p.text, Offset: p.pos, Err: fmt.Errorf(format, args...)}
}

func (p *parser) accept(prefix string) bool {
	found := strings.HasPrefix(p.rest(), prefix)
	if found {
		p.pos += len(prefix)
	}
	return found
}

func (p *parser) skipSpace() { p.pos = len(p.text) - len(strings.TrimLeft(p.rest(), " \t\r\n")) }

func (p *parser) take(n int) string {
	p.pos += n
	return p.text[p.pos-n : p.pos]
}

// peekWord returns the text up to the next punctuation of the grammar.
func (p *parser) peekWord() string {
	if end := strings.IndexAny(p.rest(), ",:/{} \t\r\n"); end >= 0 {
		return p.rest()[:end]
	}
	return p.rest()
}

func (p *parser) word() string { return p.take(len(p.peekWord())) }

func (p *parser) list(group *Group) ([]*Spec, error) {
	var specs []*Spec
	for {
		p.skipSpace()
		if strings.HasPrefix(p.rest()[len(p.peekWord()):], "{") {
			if group != nil {
				return nil, p.errorf("groups do not nest")
			}
			members, err := p.group()
			if err != nil {
				return nil, err
			}
			specs = append(specs, members...)
		} else {
			spec := &Spec{Group: group, argument: p.text, offset: p.pos}
			if err := p.event(spec); err != nil {
				return nil, err
			}
			spec.Text = p.text[spec.offset:p.pos]
			specs = append(specs, spec)
		}
		p.skipSpace()
		if !p.accept(",") {
			return specs, nil
		}
	}
}

func (p *parser) group() ([]*Spec, error) {
	group := &Group{Name: p.word()}
	p.accept("{")
	members, err := p.list(group)
	if err != nil {
		return nil, err
	}
	if !p.accept("}") {
		return nil, p.errorf("expected } to close the group")
	}
	if !p.accept(":") {
		return members, nil
	}
	modifiers, err := p.modifiers()
	for _, member := range members {
		member.Modifiers += modifiers
	}
	return members, err
}

func (p *parser) event(spec *Spec) error {
	if err := p.head(spec); err != nil {
		return err
	}
	var err error
	if p.accept("/") {
		if spec.Terms, err = p.terms(); err != nil {
			return err
		}
		if spec.Kind == Named && !isGeneric(spec.Name) {
			spec.Kind = PMU
		}
		if p.peekWord() != "" { // the colon is optional here
			spec.Modifiers, err = p.modifiers()
			return err
		}
	}
	if p.accept(":") {
		spec.Modifiers, err = p.modifiers()
	}
	return err
}

// head reads what precedes an event's terms and modifiers.
func (p *parser) head(spec *Spec) error {
	switch {
	case p.accept("kprobe:"):
		spec.Kind = Kprobe
		return p.probePoint(spec, "")
	case p.accept("kretprobe:"):
		spec.Kind = Kprobe
		return p.probePoint(spec, "%return")
	case p.accept("uprobe:"):
		return p.uprobe(spec, "")
	case p.accept("uretprobe:"):
		return p.uprobe(spec, "%return")
	case p.accept("mem:"):
		p.breakpoint(spec)
		return nil
	}
	if n := bpfPathLength(p.rest()); n > 0 {
		spec.Kind, spec.Name = BPFObject, p.take(n)
		if filepath.Ext(spec.Name) == ".c" {
			spec.Kind = BPFSource
		}
		return nil
	}
	if spec.Name = p.word(); spec.Name == "" {
		return p.errorf("expected an event; 'gperf list' shows what this machine has")
	}
	if spec.Name == "bpf-output" {
		spec.Kind = BPFOutput
		return nil
	}
	if colon := p.pos; !isGeneric(spec.Name) && p.accept(":") {
		if p.peekWord() == "" {
			return p.errorf("expected a tracepoint's name or modifiers after the colon")
		}
		spec.Point = p.word()
		if strings.Trim(spec.Point, modifierLetters) == "" && strings.IndexAny(p.rest(), ":/") != 0 {
			p.pos, spec.Point = colon, ""
			return nil
		}
		spec.Kind = Tracepoint
	}
	return nil
}

func (p *parser) modifiers() (string, error) {
	word := p.peekWord()
	if word == "" {
		return "", p.errorf("expected modifiers, such as u, k or p")
	}
	if bad := strings.TrimLeft(word, modifierLetters); bad != "" {
		p.pos += len(word) - len(bad)
		return "", p.errorf("unknown modifier %q; gperf has %s", []rune(bad)[0], strings.Join(strings.Split(modifierLetters, ""), " "))
	}
	return p.word(), nil
}

// probePoint reads a function with its offset, line or %return. C++ names
// bring their own colons and commas.
func (p *parser) probePoint(spec *Spec, suffix string) error {
	n := indexOutside(p.rest(), "(<", ")>", func(rest string) bool { return strings.IndexAny(rest[:1], ",/}") == 0 })
	if spec.Point = strings.TrimSpace(p.rest()[:n]); spec.Point == "" {
		return p.errorf("expected a function")
	}
	p.pos += n
	// Arguments follow the function, after a space.
	end := indexOutside(spec.Point, "(<", ")>", func(rest string) bool { return rest[0] == ' ' })
	spec.Point = spec.Point[:end] + suffix + spec.Point[end:]
	return nil
}

func (p *parser) uprobe(spec *Spec, suffix string) error {
	end := strings.IndexByte(p.rest(), ':')
	if end <= 0 {
		return p.errorf("expected PATH:FUNCTION")
	}
	for i, c := range p.rest() {
		if c == ':' && isFile(p.rest()[:i]) {
			end = i
			break
		}
	}
	spec.Kind, spec.Name = Uprobe, p.take(end)
	p.accept(":")
	return p.probePoint(spec, suffix)
}

func (p *parser) breakpoint(spec *Spec) {
	start := p.pos
	p.word()
	if rest := p.rest(); len(rest) > 1 && rest[0] == '/' && '0' <= rest[1] && rest[1] <= '9' {
		p.accept("/")
		p.word()
	}
	spec.Kind, spec.Name = Breakpoint, p.text[start:p.pos]
	if colon := p.pos; p.accept(":") {
		if spec.Point = p.word(); spec.Point == "" || strings.Trim(spec.Point, "rwx") != "" {
			p.pos, spec.Point = colon, ""
		}
	}
}

// terms reads up to and including the closing slash.
func (p *parser) terms() ([]Term, error) {
	var terms []Term
	for p.skipSpace(); !p.accept("/"); p.skipSpace() {
		term := Term{offset: p.pos}
		n := indexOutside(p.rest(), "[", "]", func(rest string) bool { return strings.IndexAny(rest[:1], "=,/") == 0 })
		if term.Name = strings.TrimSpace(p.rest()[:n]); term.Name == "" && p.rest() != "" {
			return nil, p.errorf("expected a term, such as period=1000")
		}
		p.pos += n
		if term.HasValue = p.accept("="); term.HasValue {
			var err error
			if term.Value, err = p.value(term); err != nil {
				return nil, err
			}
		}
		terms = append(terms, term)
		if p.skipSpace(); !p.accept(",") && !strings.HasPrefix(p.rest(), "/") {
			return nil, p.errorf("expected / to close the terms")
		}
	}
	return terms, nil
}

func (p *parser) value(term Term) (string, error) {
	p.skipSpace()
	rest := p.rest()
	if strings.IndexAny(rest, `'"`) == 0 {
		value, _, closed := strings.Cut(rest[1:], rest[:1])
		if !closed {
			return "", p.errorf("the quote is never closed")
		}
		p.pos += len(value) + 2
		return value, nil
	}
	n := indexOutside(rest, "", "", func(rest string) bool {
		if rest[0] == '/' && strings.HasPrefix(term.Name, "var:") {
			return closesTerms(rest[1:])
		}
		return rest[0] == ',' || rest[0] == '/'
	})
	return strings.TrimSpace(p.take(n)), nil
}

// closesTerms reports whether a slash that is followed by rest ends the terms,
// as opposed to being part of a path that a variable is set to.
func closesTerms(rest string) bool {
	if next, ok := strings.CutPrefix(rest, ","); ok {
		return !Term{Name: next}.IsBPF()
	}
	return rest == "" || rest[0] == '}' || rest[0] == ':'
}

// indexOutside returns the first index outside brackets at which stop accepts
// the rest of text, or else the length of text.
func indexOutside(text, open, closed string, stop func(rest string) bool) int {
	depth := 0
	for i := range len(text) {
		switch {
		case strings.IndexByte(open, text[i]) >= 0:
			depth++
		case depth > 0 && strings.IndexByte(closed, text[i]) >= 0:
			depth--
		case depth == 0 && stop(text[i:]):
			return i
		}
	}
	return len(text)
}
