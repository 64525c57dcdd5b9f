package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// ShowProgress keeps one line up to date on standard error, if that is a
// terminal and the work takes long enough to wonder about. The result erases
// the line; call it before printing anything else.
func ShowProgress(line func() string) (stop func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(500 * time.Millisecond)
		defer ticker.Stop()
		erase := ""
		for {
			select {
			case <-ticker.C:
				erase = "\r\x1b[K"
				fmt.Fprint(os.Stderr, erase, line())
			case <-stopped:
				fmt.Fprint(os.Stderr, erase)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		drawing.Wait()
	})
}
