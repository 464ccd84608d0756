// Package app runs a machine's one application, and says how it fares.
//
// Its files, and not the agent's memory, say what runs: with the file "started"
// it comes up at boot, and with "stopped" it does not. When to start and stop is the caller's business.
package app

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/secret"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/disk"
)

// supervisor keeps the application running: systemd, or the agent itself.
type supervisor interface {
	// start does nothing to an application that is running. The Spec is on disk by then.
	start(ctx context.Context, commands command.Runner, spec launch.Spec) error
	stop(ctx context.Context) error
	remove(ctx context.Context) error
	look(ctx context.Context) (system.Service, error)
	lastLines(ctx context.Context, commands command.Runner, since time.Time) []string
}

// State is what the machine has. Spec is nil if it has no application.
type State struct {
	Spec    *launch.Spec
	Stopped bool
}

// Started reports whether the application is meant to be running.
func (s State) Started() bool { return s.Spec != nil && !s.Stopped }

// Keeper changes the application, for one caller at a time.
type Keeper struct {
	State

	site             launch.Site
	started, stopped string
	supervisor       supervisor
}

// Folder is where the application's files are.
func Folder(stateDir string) string { return filepath.Join(stateDir, "app") }

// Open reads what the machine has. An application that is the agent's child ends with ctx.
func Open(ctx context.Context, site launch.Site, stateDir string) *Keeper {
	folder := Folder(stateDir)
	k := &Keeper{site: site, started: filepath.Join(folder, "started"), stopped: filepath.Join(folder, "stopped")}
	k.supervisor = &child{life: ctx, specFile: k.started, output: Output(stateDir)}
	if site.Agent != "" {
		k.supervisor = &unit{agent: site.Agent, specFile: k.started}
	}
	for _, path := range []string{k.started, k.stopped} {
		if data, err := os.ReadFile(path); err == nil {
			// A damaged file reads as an application of no revision, which the next orders replace.
			spec, _ := launch.Read(bytes.NewReader(data))
			k.State = State{&spec, path == k.stopped}
			break
		}
	}
	return k
}

// Start runs spec in place of whatever runs.
func (k *Keeper) Start(ctx context.Context, commands command.Runner, spec launch.Spec) error {
	if k.Started() {
		if err := k.Stop(ctx); err != nil {
			return err
		}
	}
	if err := k.site.Prepare(spec); err != nil {
		return err
	}
	// The rename needs no room on the disk.
	unchanged := k.Spec != nil && bytes.Equal(k.Spec.Encode(), spec.Encode()) && os.Rename(k.stopped, k.started) == nil
	if !unchanged {
		if err := k.Amend(spec); err != nil {
			return err
		}
	}
	k.Stopped = false
	err := k.supervisor.start(ctx, commands, spec)
	// The application is coming up meanwhile.
	return cmp.Or(err, secret.Shred(k.stopped), disk.SyncFolder(filepath.Dir(k.started)))
}

// Amend changes what the application gets when it next starts by itself.
func (k *Keeper) Amend(spec launch.Spec) error {
	err := os.MkdirAll(filepath.Dir(k.started), 0o700)
	if err == nil {
		err = disk.Replace(k.started, 0o600, func(file *os.File) error {
			_, err := file.Write(spec.Encode())
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", k.started, err)
	}
	k.Spec = &spec
	return nil
}

// Revive starts an application that is Started, unless it is running.
func (k *Keeper) Revive(ctx context.Context, commands command.Runner) error {
	if now, err := k.supervisor.look(ctx); err == nil && now.PID != 0 {
		return nil
	}
	if err := k.site.Prepare(*k.Spec); err != nil {
		return err
	}
	return k.supervisor.start(ctx, commands, *k.Spec)
}

// Stop ends the application, and keeps it from starting at boot.
func (k *Keeper) Stop(ctx context.Context) error {
	marked := make(chan struct{})
	go func() {
		defer close(marked)
		// A machine with a failed disk must still drain. Its orders stop the application again after a boot.
		_ = cmp.Or(os.Rename(k.started, k.stopped), disk.SyncFolder(filepath.Dir(k.started)))
	}()
	err := k.supervisor.stop(ctx)
	if <-marked; err != nil {
		return fmt.Errorf("stop the application: %w", err)
	}
	k.Stopped = true
	return nil
}

// Remove ends the application, and takes away its unit and its Secrets.
func (k *Keeper) Remove(ctx context.Context) error {
	if err := k.Stop(ctx); err != nil {
		return err
	}
	if err := errors.Join(k.supervisor.remove(ctx), secret.Shred(k.started), secret.Shred(k.stopped)); err != nil {
		return fmt.Errorf("remove the application: %w", err)
	}
	k.State = State{}
	return nil
}

// Wait returns once an application that is the agent's child has ended with it.
func (k *Keeper) Wait() {
	if own, ok := k.supervisor.(*child); ok {
		_ = own.stop(context.Background()) // Only a context can fail it.
	}
}
