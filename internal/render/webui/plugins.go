package webui

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/google/pprof/driver"
	"github.com/google/pprof/profile"

	"gperf/internal/text"
)

var errNoBinaries = errors.New("gperf opens no binaries for this page; for disassembly, download the profile and use go tool pprof")

// plugins gives pprof's driver the finished profile, and keeps it from
// fetching, symbolizing or opening the files that a recording names.
type plugins struct {
	profile *profile.Profile
	log     io.Writer
}

// Fetch names no source, or pprof would save a copy of the profile.
func (p *plugins) Fetch(string, time.Duration, time.Duration) (*profile.Profile, string, error) {
	return p.profile, "", nil
}

func (*plugins) Symbolize(string, driver.MappingSources, *profile.Profile) error { return nil }

func (*plugins) Open(string, uint64, uint64, uint64, string) (driver.ObjFile, error) {
	return nil, errNoBinaries
}

func (*plugins) Disasm(string, uint64, uint64, bool) ([]driver.Inst, error) {
	return nil, errNoBinaries
}

func (p *plugins) PrintErr(args ...any) {
	_, _ = fmt.Fprintln(p.log, text.Safe(fmt.Sprint(args...)))
}

func (*plugins) Print(...any)                        {}
func (*plugins) ReadLine(string) (string, error)     { return "", io.EOF }
func (*plugins) IsTerminal() bool                    { return false }
func (*plugins) WantBrowser() bool                   { return false }
func (*plugins) SetAutoComplete(func(string) string) {}

// flags is the command line "pprof -http=localhost:1 recording". The address
// only selects the web interface: Server has the listener.
type flags struct{}

func (flags) String(name, value, _ string) *string {
	if name == "http" {
		value = "localhost:1"
	}
	return &value
}

func (flags) Bool(_ string, value bool, _ string) *bool          { return &value }
func (flags) Int(_ string, value int, _ string) *int             { return &value }
func (flags) Float64(_ string, value float64, _ string) *float64 { return &value }
func (flags) StringList(_, _, _ string) *[]*string               { return new([]*string) }
func (flags) ExtraUsage() string                                 { return "" }
func (flags) AddExtraUsage(string)                               {}
func (flags) Parse(func()) []string                              { return []string{"recording"} }
