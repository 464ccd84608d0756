// Package readiness runs a machine's checks and turns them into one verdict.
package readiness

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

const (
	defaultPeriod    = 10 * time.Second
	defaultTimeout   = 5 * time.Second
	defaultThreshold = 3
	failingPeriod    = time.Second
	// maxReason keeps a failure and its command within what a server stores.
	maxReason = 560
)

// Checker runs checks against one machine.
type Checker struct {
	Commands command.Runner
	// Address is where the machine's ports are. Nil means loopback.
	Address net.IP
}

// Verdict is what all the checks say together.
type Verdict struct {
	Ready bool
	// NotReady names the first failing check and says how it fails and how to repeat it.
	NotReady string
}

// Watch runs the checks until ctx ends. It calls changed once every check has
// been tried, and again whenever the verdict changes.
func (c Checker) Watch(ctx context.Context, checks []host.Check, changed func(Verdict)) {
	var (
		mu       sync.Mutex
		statuses = make([]status, len(checks))
		last     Verdict
		running  sync.WaitGroup
	)
	if len(checks) == 0 {
		changed(Verdict{Ready: true})
	}
	for i, check := range checks {
		running.Go(func() {
			c.repeat(ctx, check, func(s status) {
				mu.Lock()
				defer mu.Unlock()
				statuses[i] = s
				if verdict, known := c.decide(checks, statuses); known && verdict != last {
					last = verdict
					changed(verdict)
				}
			})
		})
	}
	running.Wait()
}

func (c Checker) repeat(ctx context.Context, check host.Check, report func(status)) {
	var current status
	var previous error
	for {
		err := c.try(ctx, check)
		if ctx.Err() != nil {
			return
		}
		if err == nil && (previous != nil || !current.tried) {
			c.Commands.Log.Printf(output.Readiness, "check %s passes", check.Name)
		} else if err != nil && (previous == nil || previous.Error() != err.Error()) {
			c.Commands.Log.Printf(output.Readiness, "check %s fails: %v", check.Name, err)
		}
		previous = err
		current = current.after(err, cmp.Or(check.FailureThreshold, defaultThreshold))
		report(current)
		wait := cmp.Or(check.Period.Std(), defaultPeriod)
		if current.failure != nil {
			wait = min(wait, failingPeriod)
		}
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

// status is one check's standing.
type status struct {
	tried bool
	// misses counts failures in a row, and failure is set once they count.
	misses  int
	failure error
}

func (s status) after(err error, threshold int) status {
	if err == nil {
		return status{tried: true}
	}
	next := status{tried: true, misses: s.misses + 1, failure: s.failure}
	wasPassing := s.tried && s.failure == nil
	if (!wasPassing || next.misses >= threshold) && !command.SameFailure(s.failure, err) {
		next.failure = err
	}
	return next
}

func (c Checker) decide(checks []host.Check, statuses []status) (verdict Verdict, known bool) {
	verdict.Ready = true
	for i, s := range statuses {
		if !s.tried {
			return Verdict{}, false
		}
		if s.failure != nil && verdict.Ready {
			command := text.Line(c.byHand(checks[i]), maxReason*2/3)
			failure := text.Line(fmt.Sprintf("check %s: %v", checks[i].Name, s.failure), maxReason-len(command))
			verdict = Verdict{NotReady: failure + "; to repeat it on the machine: " + command}
		}
	}
	return verdict, true
}
