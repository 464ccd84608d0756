package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/prometheus/procfs"

	"github.com/skein-fleet/skein/sandbox/rig"
)

// A sound process has about ten of each. Past these, overload is feeding on itself.
const maxThreadsEach, maxFilesEach = 25, 40

// onOneCore returns a folder of programs whose servers and agents all share one core.
func (b *bench) onOneCore() string {
	dir, cores := b.folder(), must(must(procfs.Self()).NewStatus()).CpusAllowedList
	for _, name := range []string{rig.Controld, rig.AgentBin} {
		program := shellescape.Quote(must(filepath.Abs(filepath.Join(*binDir, name))))
		script := fmt.Appendf(nil, "#!/bin/sh\nexec taskset -c %d %s \"$@\"\n", cores[len(cores)-1], program)
		check(os.WriteFile(filepath.Join(dir, name), script, 0o755))
	}
	check(os.Symlink(must(filepath.Abs(filepath.Join(*binDir, rig.CLI))), filepath.Join(dir, rig.CLI)))
	return dir
}

type process interface {
	PID() int
	Pause()
	Resume()
}

func (c *cluster) processes() (all []process) {
	for _, s := range c.Servers() {
		all = append(all, s)
	}
	for _, a := range c.Agents() {
		all = append(all, a)
	}
	return all
}

// capProcesses ends the installation if it outgrows what so many processes need,
// before it can stall the machine. The result is the most files that were open at once.
func (c *cluster) capProcesses(count int) (mostFiles func() int64) {
	var most atomic.Int64
	var watcher sync.WaitGroup
	done := make(chan struct{})
	c.cleanups = append(c.cleanups, func() { close(done); watcher.Wait() })
	watcher.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(2 * time.Second):
			}
			threads, files := 0, 0
			for _, p := range c.processes() {
				if proc, err := procfs.NewProc(p.PID()); err == nil {
					stat, _ := proc.Stat() // One that has just ended counts for nothing.
					open, _ := proc.FileDescriptorsLen()
					threads, files = threads+stat.NumThreads, files+open
				}
			}
			most.Store(max(most.Load(), int64(files)))
			if threads > count*maxThreadsEach || files > count*maxFilesEach {
				fmt.Fprintf(os.Stderr, "  ending the installation, which has %d threads and %d open files\n", threads, files)
				c.Close()
				return
			}
		}
	})
	return most.Load
}
