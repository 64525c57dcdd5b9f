// Package webui serves a profile through pprof's own web interface.
package webui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/google/pprof/driver"
	"github.com/google/pprof/profile"
)

// Server is an address that is ready to serve a profile.
type Server struct {
	listener net.Listener
	name     string // the host as the user gave it
}

// Listen takes "HOST:PORT", ":PORT" or "PORT". Without a host it listens on
// loopback only, and port 0 picks a free one. Call it before reading the
// recording, so that a busy port is reported at once.
func Listen(address string) (*Server, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("--http: %w; give HOST:PORT or :PORT", err)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("--http: %w; give another HOST:PORT, or :0 for any free port", err)
	}
	return &Server{listener, host}, nil
}

// URL returns the address for a browser.
func (s *Server) URL() string { return "http://" + s.listener.Addr().String() + "/" }

// Close gives up the address.
func (s *Server) Close() error { return s.listener.Close() }

// Serve serves an encoded pprof profile until ctx ends. It writes the URL to
// log once the page is ready, and then pprof's complaints.
func (s *Server) Serve(ctx context.Context, encoded []byte, log io.Writer) error {
	parsed, err := profile.ParseData(encoded)
	if err != nil {
		return err
	}
	plugins := &plugins{profile: parsed, log: log}
	return driver.PProf(&driver.Options{
		Flagset: flags{}, Fetch: plugins, Sym: plugins, Obj: plugins, UI: plugins,
		HTTPServer: func(args *driver.HTTPServerArgs) error {
			server := &http.Server{Handler: s.handler(args.Handlers), ReadHeaderTimeout: time.Minute}
			defer context.AfterFunc(ctx, func() { _ = server.Close() })()
			_, _ = fmt.Fprintf(log, "Serving pprof's web UI on %s until Ctrl-C\n", s.URL())
			if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	})
}

func (s *Server) handler(pages map[string]http.Handler) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.answersTo((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "gperf does not answer to this host name; use "+s.URL(), http.StatusForbidden)
		} else if page := pages[r.URL.Path]; page != nil {
			page.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	}))
}

// answersTo refuses names that are not ours. Otherwise any web site could point
// a name of its own at this address and read the profile through the browser.
func (s *Server) answersTo(host string) bool {
	public := !s.listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	if ip, err := netip.ParseAddr(host); err == nil {
		return public || ip.IsLoopback()
	}
	machine, _ := os.Hostname()
	return strings.EqualFold(host, "localhost") || strings.EqualFold(host, s.name) || public && strings.EqualFold(host, machine)
}
