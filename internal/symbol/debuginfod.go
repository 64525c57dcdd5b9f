package symbol

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"gperf/internal/objfile"
)

const (
	defaultStall = 10 * time.Second // without a byte; DEBUGINFOD_TIMEOUT
	defaultTotal = 5 * time.Minute  // for one file; DEBUGINFOD_MAXTIME
	defaultSize  = 8 << 30          // DEBUGINFOD_MAXSIZE
	missLifetime = 10 * time.Minute
)

var errNotOnServer = errors.New("not on the server")

// debuginfod fetches files by build ID from the servers in DEBUGINFOD_URLS.
// It shares its cache, and the variables that tune it, with elfutils' client.
type debuginfod struct {
	servers      []string
	cache        string
	stall, total time.Duration
	maxSize      int64
	// unreachable holds servers that failed, so that each costs one wait.
	unreachable sync.Map
}

// newDebuginfod returns nil unless the user has named a server.
func newDebuginfod() *debuginfod {
	setting := func(name string, unit, fallback int64) int64 {
		if n, err := strconv.ParseInt(os.Getenv(name), 10, 64); err == nil && n > 0 && n < 1<<62/unit {
			return n * unit
		}
		return fallback
	}
	d := &debuginfod{
		servers: strings.Fields(os.Getenv("DEBUGINFOD_URLS")),
		cache:   os.Getenv("DEBUGINFOD_CACHE_PATH"),
		stall:   time.Duration(setting("DEBUGINFOD_TIMEOUT", int64(time.Second), int64(defaultStall))),
		total:   time.Duration(setting("DEBUGINFOD_MAXTIME", int64(time.Second), int64(defaultTotal))),
		maxSize: setting("DEBUGINFOD_MAXSIZE", 1, defaultSize),
	}
	if dir, err := os.UserCacheDir(); err == nil && d.cache == "" {
		d.cache = filepath.Join(dir, "debuginfod_client")
	}
	if len(d.servers) == 0 || d.cache == "" {
		return nil
	}
	return d
}

// download returns the "executable" or the "debuginfo" with an ID, or nil.
func (s *Store) download(id, kind string) *objfile.File {
	d := s.debuginfod
	if d == nil {
		return nil
	}
	path := filepath.Join(d.cache, hexID(id), kind)
	if f := s.openWithID(id, path); f != nil {
		return f
	}
	// An empty file records that no server had it a moment ago.
	if info, err := os.Stat(path); err == nil && info.Size() == 0 && time.Since(info.ModTime()) < missLifetime {
		return nil
	}
	if os.MkdirAll(filepath.Dir(path), 0o700) != nil {
		return nil
	}
	misses := 0
	for _, server := range d.servers {
		if _, failed := d.unreachable.Load(server); failed {
			continue
		}
		switch err := d.fetch(server, id, kind, path); {
		case err == nil:
			return s.openWithID(id, path)
		case errors.Is(err, errNotOnServer):
			misses++
		default:
			d.unreachable.Store(server, err)
		}
	}
	if misses == len(d.servers) {
		_ = os.WriteFile(path, nil, 0o600) // only spares the next report a request
	}
	return nil
}

// fetch puts a file at path once it is complete and has the right ID.
func (d *debuginfod) fetch(server, id, kind, path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), d.total)
	defer cancel()
	watchdog := time.AfterFunc(d.stall, cancel)
	defer watchdog.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(server, "/")+"/buildid/"+hexID(id)+"/"+kind, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return errNotOnServer
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", response.StatusCode)
	}

	temp, err := os.CreateTemp(filepath.Dir(path), kind+".*")
	if err != nil {
		return err
	}
	defer func() { _, _ = temp.Close(), os.Remove(temp.Name()) }()
	var size int64
	for err == nil && size <= d.maxSize {
		var n int64
		watchdog.Reset(d.stall)
		n, err = io.CopyN(temp, response.Body, 64<<10)
		size += n
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if f, err := objfile.New(path, temp, size); size > d.maxSize || err != nil || !sameBuildID(id, f.BuildID()) {
		return errNotOnServer
	}
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// remedy words what would bring the symbols of a stripped binary.
func (d *debuginfod) remedy() string {
	if d == nil {
		return "install its debug symbols or set DEBUGINFOD_URLS"
	}
	for _, server := range d.servers {
		if _, failed := d.unreachable.Load(server); failed {
			return "a server in DEBUGINFOD_URLS failed or took too long; try again, or install its debug symbols"
		}
	}
	return "no server in DEBUGINFOD_URLS has its debug symbols; install them"
}
