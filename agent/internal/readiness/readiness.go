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
	// closeHeartbeats outlasts the default soak, which would see nothing of a check with a long period.
	closeHeartbeats = 8
)

// Checker runs checks against one machine.
type Checker struct {
	Commands command.Runner
	// Address is where the machine's ports are. Nil means loopback.
	Address net.IP
	// Heartbeat is the longest wait between tries while the checks are closely watched.
	Heartbeat time.Duration
}

// Verdict is what all the checks say together.
type Verdict struct {
	Ready bool
	// NotReady names the first failing check and says how it fails and how to repeat it.
	NotReady string
	// Faltering names the first check that counts as passing, though its latest try failed.
	Faltering string
}

// debut is when the checks first passed together.
type debut struct {
	// at may be read once come is closed.
	come chan struct{}
	at   time.Time
}

func (d *debut) hasCome() bool {
	select {
	case <-d.come:
		return true
	default:
		return false
	}
}

// Watch runs the checks until ctx ends. It calls changed once every check has
// been tried, and again whenever the verdict changes.
func (c Checker) Watch(ctx context.Context, checks []host.Check, changed func(Verdict)) {
	var (
		mu       sync.Mutex
		statuses = make([]status, len(checks))
		last     Verdict
		running  sync.WaitGroup
		passed   = &debut{come: make(chan struct{})}
	)
	if len(checks) == 0 {
		changed(Verdict{Ready: true})
	}
	for i, check := range checks {
		running.Go(func() {
			c.repeat(ctx, check, passed, func(s status) {
				mu.Lock()
				defer mu.Unlock()
				statuses[i] = s
				if verdict, known := c.decide(checks, statuses); known && verdict != last {
					last = verdict
					if verdict.Ready && !passed.hasCome() {
						passed.at = time.Now()
						close(passed.come)
					}
					changed(verdict)
				}
			})
		})
	}
	running.Wait()
}

func (c Checker) repeat(ctx context.Context, check host.Check, passed *debut, report func(status)) {
	var current status
	var previous error
	closely := true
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
		// A check that falters meanwhile is followed until it passes or fails, since a soak waits for that.
		if passed.hasCome() && time.Since(passed.at) >= closeHeartbeats*c.Heartbeat && !current.faltering() {
			closely = false
		}
		if !c.rest(ctx, wait, passed, closely) {
			return
		}
	}
}

// rest waits for the next try. For a closely watched check, the debut cuts the wait to a heartbeat.
func (c Checker) rest(ctx context.Context, wait time.Duration, passed *debut, closely bool) bool {
	if !closely {
		return backoff.Sleep(ctx, wait)
	}
	began := time.Now()
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	case <-passed.come:
		return backoff.Sleep(ctx, min(wait, c.Heartbeat)-time.Since(began))
	}
}

// status is one check's standing.
type status struct {
	tried bool
	// misses counts failures in a row, and failure is set once they count.
	misses  int
	failure error
}

func (s status) faltering() bool { return s.misses > 0 && s.failure == nil }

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
			failure := text.Line(c.Commands.Log.Clean(fmt.Sprintf("check %s: %v", checks[i].Name, s.failure)), maxReason-len(command))
			verdict.Ready, verdict.NotReady = false, failure+"; to repeat it on the machine: "+command
		}
		if s.faltering() && verdict.Faltering == "" {
			verdict.Faltering = checks[i].Name
		}
	}
	return verdict, true
}
