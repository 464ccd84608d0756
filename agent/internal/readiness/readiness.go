// Package readiness runs a machine's checks and turns them into one verdict.
package readiness

import (
	"cmp"
	"context"
	"net"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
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
	// Eager names a check that is tried every few milliseconds until it first passes.
	Eager string
}

// Verdict is what all the checks say together.
type Verdict struct {
	Ready bool
	// NotReady names the first failing check and says how it fails and how to repeat it. It also names any other.
	NotReady string
	// Checks has each check's result.
	Checks []agentproto.CheckResult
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
				if verdict, known := c.decide(checks, statuses); known && !reflect.DeepEqual(verdict, last) {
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
	var shown display
	closely, eager, began := true, c.Eager != "" && check.Name == c.Eager, time.Now()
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
		current.shown = shown.after(current, time.Now(), c.Heartbeat)
		report(current)
		wait := cmp.Or(check.Period.Std(), defaultPeriod)
		if current.failing {
			wait = min(wait, failingPeriod)
		}
		if eager = eager && err != nil; eager {
			wait = min(wait, Soon(began))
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

// Soon is the wait between looks at something that is starting. It adds a twentieth to the time that the start takes.
func Soon(began time.Time) time.Duration { return max(2*time.Millisecond, time.Since(began)/20) }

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
	// latest is how the last try failed, and misses counts failures in a row. failing is true once they count.
	latest  error
	misses  int
	failing bool
	// shown is the failure that reports give, if any.
	shown string
}

func (s status) faltering() bool { return s.misses > 0 && !s.failing }

func (s status) after(err error, threshold int) status {
	if err == nil {
		return status{tried: true}
	}
	wasPassing := s.tried && !s.failing
	return status{tried: true, latest: err, misses: s.misses + 1, failing: !wasPassing || s.misses+1 >= threshold}
}

func (c Checker) decide(checks []host.Check, statuses []status) (verdict Verdict, known bool) {
	var failing []string
	for i, s := range statuses {
		if !s.tried {
			return Verdict{}, false
		}
		message := text.Line(c.Commands.Log.Clean(s.shown), agentproto.MaxCheckMessage)
		verdict.Checks = append(verdict.Checks, agentproto.CheckResult{Name: checks[i].Name, Failing: s.failing, Message: message})
		if s.failing {
			failing = append(failing, checks[i].Name)
		}
		if s.faltering() && verdict.Faltering == "" {
			verdict.Faltering = checks[i].Name
		}
	}
	first := slices.IndexFunc(statuses, func(s status) bool { return s.failing })
	if verdict.Ready = first < 0; !verdict.Ready {
		verdict.NotReady = c.explain(checks[first], statuses[first].shown, failing[1:])
	}
	return verdict, true
}

// explain ends with the command, so that it is easy to copy.
func (c Checker) explain(check host.Check, failure string, others []string) string {
	var also string
	if len(others) > 0 {
		also = "; also failing: " + text.Line(text.Names(others, 3), maxReason/8)
	}
	command := text.Line(c.byHand(check), maxReason*2/3)
	failure = text.Line(c.Commands.Log.Clean("check "+check.Name+": "+failure), maxReason-len(command)-len(also))
	return failure + also + "; to repeat it on the machine: " + command
}
