// Package drain runs the steps that take a machine out of service, and those
// that return it.
//
// A step is retried until it succeeds, however long that takes. Deadlines
// belong to the servers, which decide what a late drain means.
package drain

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

const (
	firstRetry      = 500 * time.Millisecond
	connectionsPoll = 500 * time.Millisecond
)

var errConfined = errors.New("the sandbox refuses to stop or start a unit of this computer; `skein-sandbox up --allow-host-changes` permits it")

// Runner runs steps on one machine.
type Runner struct {
	Commands command.Runner
	LogAs    output.Source
	// Address limits waitConnections to one local address. Nil means any.
	Address net.IP
	// Confined refuses the steps that change systemd units.
	Confined bool
	// MaxRetryWait bounds the wait before a failed step is tried again.
	MaxRetryWait time.Duration
}

// Status is how far the steps have come.
type Status struct {
	// Next counts the steps that have succeeded.
	Next    int
	Done    bool
	Message string
	Failing bool
}

// Run runs steps[from:] until all have succeeded or ctx ends. It calls changed
// before each step, when a step fails in a new way, and when all are done.
func (r Runner) Run(ctx context.Context, steps []host.Step, from int, changed func(Status)) {
	for i := from; i < len(steps); i++ {
		name := fmt.Sprintf("step %d of %d (%s)", i+1, len(steps), describe(steps[i]))
		r.logf("%s starts", name)
		changed(Status{Next: i, Message: name + " is running"})
		var reported error
		for failures := 1; ; failures++ {
			err := r.try(ctx, steps[i])
			if ctx.Err() != nil {
				r.logf("%s was stopped", name)
				return
			}
			if err == nil {
				break
			}
			r.logf("%s failed: %v", name, err)
			if !command.SameFailure(reported, err) {
				reported = err
				changed(Status{Next: i, Failing: true, Message: text.Line(fmt.Sprintf("%s is failing and being retried: %v", name, err), 1000)})
			}
			if !backoff.Sleep(ctx, backoff.Delay(failures, firstRetry, r.MaxRetryWait)) {
				return
			}
		}
	}
	r.logf("every step is done")
	changed(Status{Next: len(steps), Done: true})
}

func (r Runner) try(ctx context.Context, step host.Step) error {
	switch {
	case len(step.Exec) > 0:
		return r.Commands.Run(ctx, command.Command{Argv: step.Exec, LogAs: r.LogAs})
	case step.WaitConnections != nil:
		return r.waitConnections(ctx, step.WaitConnections.Port)
	case r.Confined && (step.StopUnit != "" || step.StartUnit != ""):
		return errConfined
	case step.StopUnit != "":
		return system.StopUnit(ctx, step.StopUnit)
	case step.StartUnit != "":
		return system.StartUnit(ctx, step.StartUnit)
	}
	return errors.New("this agent does not know that kind of step; upgrade skein-agent")
}

func (r Runner) waitConnections(ctx context.Context, port int) error {
	logged := 0
	for {
		open, err := system.Connections(r.Address, port)
		if err != nil || open == 0 {
			return err
		}
		if open != logged {
			logged = open
			r.logf("open connections to port %d: %d", port, open)
		}
		if !backoff.Sleep(ctx, connectionsPoll) {
			return ctx.Err()
		}
	}
}

func (r Runner) logf(format string, args ...any) { r.Commands.Log.Printf(r.LogAs, format, args...) }

func describe(step host.Step) string {
	switch {
	case len(step.Exec) > 0:
		return "exec " + text.Line(step.Exec[0], 100)
	case step.WaitConnections != nil:
		return fmt.Sprintf("waitConnections %d", step.WaitConnections.Port)
	case step.StopUnit != "":
		return "stopUnit " + step.StopUnit
	case step.StartUnit != "":
		return "startUnit " + step.StartUnit
	}
	return "unknown"
}
