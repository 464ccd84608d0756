// Package config carries out one configuration run: it gets the bundle, runs
// its setup, and hands it to an engine.
//
// When to run, and running one at a time, is the caller's business.
package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/engine"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/pkg/api/host"
)

const (
	defaultTimeout = 30 * time.Minute
	maxBusyWait    = 30 * time.Second
)

// Runner runs bundles on one machine.
type Runner struct {
	// Fetch gives keep a packed bundle, as often as it takes for keep to accept one.
	Fetch func(ctx context.Context, digest string, keep func(io.Reader) error) error
	// Confined refuses whatever would configure the computer that runs a sandbox.
	Confined bool
	// Overlay keeps dry runs from changing the machine.
	Overlay bool

	// InUse is set while a job works in a bundle's folder, and keeps every bundle.
	InUse atomic.Bool

	engines engine.Set
	// caching is held while the cache is added to or pruned, since jobs go beside runs.
	caching sync.Mutex
}

// Request is one run.
type Request struct {
	Commands command.Runner
	Code     agentproto.Code
	DryRun   bool
	Diff     bool
	// StartBy is when a run that something holds up gives in as Busy.
	StartBy time.Time
	// Current is the digest of the machine's own bundle, which stays cached.
	Current string
}

// BusyWait is how long a run of this code may wait to start.
func BusyWait(code agentproto.Code) time.Duration { return min(timeout(code), maxBusyWait) }

func timeout(code agentproto.Code) time.Duration { return cmp.Or(code.Timeout.Std(), defaultTimeout) }

// Run returns the verdict and, if the request asks for them, values and diffs.
func (r *Runner) Run(ctx context.Context, request Request) (result host.Result, diff string) {
	bundles := r.cache(request.Commands)
	job := engine.Job{
		Commands: request.Commands, Code: request.Code,
		Dir:     bundles.path(request.Code.Bundle.Digest),
		Scratch: filepath.Join(request.Commands.StateDir, "scratch"),
		DryRun:  request.DryRun, Diff: request.Diff, Overlay: request.DryRun && r.Overlay,
	}
	found := engine.NewFindings(job)
	for tries := 1; ; tries++ {
		err := r.try(ctx, timeout(request.Code), bundles, job, found)
		_, busy := errors.AsType[*engine.BusyError](err)
		wait := min(backoff.Delay(tries, 100*time.Millisecond, 2*time.Second), time.Until(request.StartBy))
		if !busy || wait <= 0 || !backoff.Sleep(ctx, wait) {
			result = found.Result(err)
			break
		}
	}
	if err := errors.Join(os.RemoveAll(job.Scratch), r.prune(bundles, request.Current)); err != nil {
		request.Commands.Log.Printf(output.Config, "cannot clean up after the run: %v", err)
	}
	return result, found.Diff()
}

func (r *Runner) try(ctx context.Context, limit time.Duration, bundles cache, job engine.Job, found *engine.Findings) error {
	tool, err := r.engines.Get(job.Bundle.Engine)
	if err != nil {
		return err
	}
	if r.Confined && job.Bundle.Engine != host.EngineExec {
		return fmt.Errorf("the sandbox refuses to run %s, which would configure this computer; `skein-sandbox up --allow-host-changes` permits it", job.Bundle.Engine)
	}
	ctx, cancel := command.WithTimeout(ctx, limit)
	defer cancel()
	files, err := r.prepare(ctx, bundles, job)
	if err != nil {
		return err
	}
	defer func() { _ = files.accept(job.Dir) }() // Failing that, the next run fetches them again.
	// An agent that was killed may have left a report here.
	if err := os.RemoveAll(job.Scratch); err != nil {
		return err
	}
	if err := os.Mkdir(job.Scratch, 0o700); err != nil {
		return err
	}
	return tool.Run(ctx, job, found)
}

func (r *Runner) cache(commands command.Runner) cache {
	return cache{dir: filepath.Join(commands.StateDir, "bundles"), fetch: r.Fetch, log: commands.Log}
}

func (r *Runner) prune(bundles cache, current string) error {
	r.caching.Lock()
	defer r.caching.Unlock()
	if r.InUse.Load() {
		return nil
	}
	return bundles.prune(current)
}

// Prepare makes a bundle's folder ready for a job, and returns it with the facts as variables. InUse must be set.
func (r *Runner) Prepare(ctx context.Context, commands command.Runner, code agentproto.Code) (dir string, facts []string, err error) {
	bundles := r.cache(commands)
	job := engine.Job{Commands: commands, Code: code, Dir: bundles.path(code.Bundle.Digest)}
	for tries := 1; ; tries++ {
		_, err = r.prepare(ctx, bundles, job)
		if _, busy := errors.AsType[*engine.BusyError](err); !busy || !backoff.Sleep(ctx, backoff.Delay(tries, 100*time.Millisecond, 2*time.Second)) {
			return job.Dir, job.FactEnvironment(), err
		}
	}
}

// prepare gets the bundle and, but for a dry run, sets it up.
func (r *Runner) prepare(ctx context.Context, bundles cache, job engine.Job) (sums, error) {
	needsSetup := !job.DryRun && len(job.Bundle.Setup) > 0
	if r.Confined && needsSetup {
		return nil, errors.New("the sandbox refuses to run a bundle's setup, which would change this computer; `skein-sandbox up --allow-host-changes` permits it")
	}
	r.caching.Lock()
	defer r.caching.Unlock()
	files, err := bundles.ensure(ctx, job.Bundle.Digest)
	if err != nil || !needsSetup {
		return files, err
	}
	err = setUp(ctx, job)
	_ = files.accept(job.Dir) // Failing that, the next run fetches them again.
	if err != nil {
		return nil, fmt.Errorf("setup: %w", err)
	}
	return files, nil
}

// setUp runs the bundle's setup unless it has succeeded before. The record
// lives and dies with the bundle's folder, which setup may have added to.
func setUp(ctx context.Context, job engine.Job) error {
	record, want := job.Dir+setupSuffix, fmt.Sprintf("%q\n", job.Bundle.Setup)
	if done, err := os.ReadFile(record); err == nil && string(done) == want {
		return nil
	}
	run := command.Command{Argv: job.Bundle.Setup, Dir: job.Dir, Env: job.FactEnvironment(), LogAs: output.Config}
	if err := job.Commands.Run(ctx, run); err != nil {
		return err
	}
	return os.WriteFile(record, []byte(want), 0o600)
}
