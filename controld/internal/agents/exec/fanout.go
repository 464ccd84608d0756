// Package exec owns tasks, which are commands and logs that an operator waits for.
// It carries each to whichever server has the agent's link, and runs one command
// on many machines: so many at a time, at most once on each, and with one result for each.
//
// A machine keeps its place until its result has been written, so a reader that
// stalls stops further starts, and output never piles up.
package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// The limits of a request.
const (
	MaxParallel     = 500
	maxTimeout      = 24 * time.Hour
	maxCommandBytes = 16 << 10 // with its arguments
)

// slack is how long past its timeout an agent has to end a command and say so.
const slack = 30 * time.Second

// Agents reaches machines by their uids.
type Agents interface {
	Do(ctx context.Context, uid string, t agentproto.Task, take func(agentproto.Piece)) error
}

// Complete fills in a request's defaults, or says what is wrong with it.
func Complete(r v1.ExecRequest) (v1.ExecRequest, error) {
	r.Parallel, r.Timeout = cmp.Or(r.Parallel, v1.DefaultExecParallel), cmp.Or(r.Timeout, v1.Duration(v1.DefaultExecTimeout))
	switch whole := strings.Join(r.Command, " "); {
	case len(r.Command) == 0 || r.Command[0] == "":
		return r, errors.New("command is empty; give a program and its arguments")
	case len(whole) > maxCommandBytes:
		return r, fmt.Errorf("command is over %d KiB; ship a long script in a bundle", maxCommandBytes>>10)
	case strings.ContainsRune(whole, 0):
		return r, errors.New("command holds a NUL byte, which no program can be given")
	case r.Parallel < 0 || r.Parallel > MaxParallel:
		return r, fmt.Errorf("parallel must be from 1 to %d", MaxParallel)
	case r.Timeout < 0 || r.Timeout.Std() > maxTimeout:
		return r, fmt.Errorf("timeout must be above 0 and at most %s", v1.Duration(maxTimeout))
	case r.MaxFailures != nil && *r.MaxFailures < 0:
		return r, errors.New("maxFailures must not be negative")
	}
	return r, nil
}

// Run carries out a completed request, and returns once nothing is running. The end of ctx
// ends the commands, and an error from forbidden only stops further starts.
func Run(ctx context.Context, agents Agents, machines []*v1.Machine, r v1.ExecRequest, forbidden func() error, emit func(v1.ExecEvent)) {
	names := make([]string, len(machines))
	for i, m := range machines {
		names[i] = m.Name
	}
	emit(v1.ExecEvent{Machines: slices.Clip(names)})
	results := make(chan v1.ExecResult, r.Parallel)
	running, failures := 0, 0
	collect := func() {
		result := <-results
		if running--; !result.Succeeded() {
			failures++
		}
		emit(v1.ExecEvent{Result: &result})
	}
	for _, m := range machines {
		for running == r.Parallel || len(results) > 0 {
			collect()
		}
		switch why := cmp.Or(context.Cause(ctx), forbidden()); {
		case why != nil:
			emit(v1.ExecEvent{Result: new(v1.ExecNotStarted.On(m.Name, why.Error()))})
		case r.MaxFailures != nil && failures >= max(1, *r.MaxFailures):
			emit(v1.ExecEvent{Result: new(v1.ExecNotStarted.On(m.Name, "no more commands are started after "+reason.Count(max(1, *r.MaxFailures), "failure")))})
		default:
			running++
			emit(v1.ExecEvent{Started: m.Name})
			go func() { results <- runOn(ctx, agents, m, r) }()
		}
	}
	for running > 0 {
		collect()
	}
}

func runOn(ctx context.Context, agents Agents, m *v1.Machine, r v1.ExecRequest) (result v1.ExecResult) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout.Std()+slack, errors.New("its agent did not answer"))
	defer cancel()
	var last agentproto.Piece
	err := agents.Do(ctx, string(m.UID), agentproto.Task{Exec: &agentproto.Exec{Command: r.Command, Timeout: r.Timeout}}, func(p agentproto.Piece) { last = p })
	switch {
	case errors.Is(err, ErrNotLinked):
		return v1.ExecUnreachable.On(m.Name, err.Error())
	case errors.Is(err, ErrTooOld):
		return v1.ExecAgentTooOld.On(m.Name, err.Error())
	case err != nil:
		return v1.ExecUnknown.On(m.Name, err.Error()+"; the command may have run, or be running")
	case last.TimedOut:
		result = v1.ExecTimedOut.On(m.Name, "it was ended after "+r.Timeout.String())
	case last.Error != "":
		result = v1.ExecFailed.On(m.Name, last.Error)
	default:
		result = v1.ExecResult{Machine: m.Name, ExitCode: last.ExitCode}
	}
	result.Stdout, result.Stderr, result.Truncated = last.Stdout, last.Stderr, last.Truncated
	return result
}
