package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/spool"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/chans"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	firstRestart = 200 * time.Millisecond
	// lastGrace is all that the application gets once the agent is ending.
	lastGrace = 2 * time.Second
)

// Output is where the output of an application that is the agent's child is kept.
func Output(stateDir string) spool.Folder {
	return spool.Folder(filepath.Join(Folder(stateDir), "output"))
}

// child runs the application as the agent's own child.
type child struct {
	life     context.Context
	specFile string
	output   spool.Folder

	// cancel is set, and ended is open, while it is kept running.
	cancel context.CancelFunc
	ended  chan struct{}

	mu    sync.Mutex
	state system.Service
	// last is the end of its output.
	last []string
}

func (c *child) change(change func(*system.Service)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
}

func (c *child) start(_ context.Context, commands command.Runner, spec launch.Spec) error {
	if c.cancel != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(c.life)
	c.cancel, c.ended = cancel, make(chan struct{})
	c.change(func(s *system.Service) { *s, c.last = system.Service{}, nil })
	go func() {
		defer close(c.ended)
		for exits := 1; ; exits++ {
			ended := c.run(ctx, commands, spec)
			c.change(func(s *system.Service) {
				// A start that made no process still needs a number of its own.
				ended.State, ended.Exited = system.Resting, cmp.Or(s.PID, -exits)
				*s = ended
			})
			if !backoff.Sleep(ctx, backoff.Delay(exits, firstRestart, restartWait)) {
				return
			}
			c.change(func(s *system.Service) { *s = system.Service{} })
			if data, err := os.ReadFile(c.specFile); err == nil {
				if amended, err := launch.Read(bytes.NewReader(data)); err == nil {
					spec = amended
				}
			}
		}
	}()
	return nil
}

// run returns how the application ended.
func (c *child) run(ctx context.Context, commands command.Runner, spec launch.Spec) system.Service {
	kept := spool.Writer{Folder: c.output, Tail: 2}
	defer kept.Close()
	keep := func(line string) {
		line = commands.Log.Clean(line)
		kept.Line(line)
		c.change(func(*system.Service) {
			c.last = append(c.last[max(0, len(c.last)-lastLines):], text.Line(line, maxMessage))
		})
	}
	running, ended := context.WithCancel(context.Background())
	defer ended()
	run, err := spec.Child()
	if err == nil {
		run.Grace, run.Stdout, run.Stderr = spec.StopTimeout, keep, keep
		run.Started = func(pid int) {
			c.change(func(s *system.Service) { s.PID = pid })
			go func() {
				if chans.Wait(running, c.life.Done()) && backoff.Sleep(running, lastGrace) {
					_ = syscall.Kill(-pid, syscall.SIGKILL) // It may have ended already.
				}
			}()
		}
		err = commands.Run(ctx, run)
	}
	exit, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil || ctx.Err() != nil:
		return system.Service{}
	case !ran:
		keep(err.Error())
		return system.Service{Status: launch.CannotStart}
	case exit.Exited():
		return system.Service{Status: exit.ExitCode()}
	}
	return system.Service{Status: int(exit.Sys().(syscall.WaitStatus).Signal()), Killed: true}
}

func (c *child) stop(ctx context.Context) error {
	if c.cancel == nil {
		return nil
	}
	if c.cancel(); !chans.Wait(ctx, c.ended) {
		return ctx.Err()
	}
	c.cancel = nil
	return nil
}

func (c *child) remove(context.Context) error { return os.RemoveAll(string(c.output)) }

func (c *child) look(context.Context) (system.Service, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state, nil
}

func (c *child) lastLines(context.Context, command.Runner, time.Time) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.last)
}
