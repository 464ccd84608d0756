package fleet

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
	"github.com/skein-fleet/skein/test/internal/fixture"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// cluster adds the vocabulary of these tests to the harness.
type cluster struct {
	*harness.Cluster
	t *testing.T
}

// start begins a parallel test.
func start(t *testing.T, opts harness.Options) cluster {
	t.Helper()
	t.Parallel()
	opts.Heartbeat = cmp.Or(opts.Heartbeat, time.Second)
	c := cluster{harness.Start(t, opts), t}
	c.BootOnly(func(in linodesim.Instance) bool { return in.Image != brokenImage })
	return c
}

// underBothAnswers runs a test under each answer to what is unknown about Linode.
func underBothAnswers(t *testing.T, opts harness.Options, test func(cluster)) {
	t.Parallel()
	for name, switches := range linodesim.BothAnswers() {
		opts := opts
		opts.Linode.Switches = switches
		t.Run(name, func(t *testing.T) { test(start(t, opts)) })
	}
}

func (c cluster) apply(o owner) {
	c.t.Helper()
	c.Apply(o.String())
}

// settle applies an owner, waits until it is ready, and returns its machines.
func (c cluster) settle(o owner) []*v1.Machine {
	c.t.Helper()
	c.Apply(o.String(), "--wait")
	return c.machines(o)
}

// machines lists an owner's machines, oldest instance first.
func (c cluster) machines(o owner) []*v1.Machine {
	c.t.Helper()
	machines := c.Machines(o.selector())
	slices.SortFunc(machines, func(a, b *v1.Machine) int { return cmp.Compare(a.Status.Instance.ID, b.Status.Instance.ID) })
	return machines
}

func ref(m *v1.Machine) string { return "machine/" + m.Name }

// skein runs a command line that must succeed and print each of want.
func (c cluster) skein(line string, want ...string) string {
	c.t.Helper()
	return c.expect(c.Skein(strings.Fields(line)...), 0, want...)
}

// refused runs a command line that must exit 1 and print each of want.
func (c cluster) refused(line string, want ...string) string {
	c.t.Helper()
	return c.expect(c.Skein(strings.Fields(line)...), 1, want...)
}

func (c cluster) expect(r harness.Result, code int, want ...string) string {
	c.t.Helper()
	out := r.Stdout + r.Stderr
	if err := mentions(out, want...); r.Code != code || err != nil {
		c.t.Fatalf("want exit %d and %q, got %v", code, want, r)
	}
	return out
}

// mentions ignores how the text is wrapped, and the lines of a tree.
func mentions(text string, want ...string) error {
	return fixture.Mentions(strings.ReplaceAll(text, "│", ""), want...)
}

func (c cluster) eventually(check func() error) {
	c.t.Helper()
	harness.Eventually(c.t, check)
}

// shows repeats a command line until it prints each of want.
func (c cluster) shows(line string, want ...string) {
	c.t.Helper()
	var out []byte
	c.eventually(func() error {
		out, _ = c.Command(c.Context(), "skein", strings.Fields(line)...).CombinedOutput()
		return mentions(string(out), want...)
	})
	if testing.Verbose() {
		c.t.Logf("$ skein %s\n%s", line, out)
	}
}

// says waits until an object's description holds each of want.
func (c cluster) says(object string, want ...string) {
	c.t.Helper()
	c.shows("describe "+object, want...)
}

func (c cluster) awaitEvent(reason, message string) {
	c.t.Helper()
	c.eventually(func() error {
		if !slices.ContainsFunc(c.Events(), func(e *v1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, message) }) {
			return fmt.Errorf("no event %s with %q", reason, message)
		}
		return nil
	})
}

func (c cluster) machine(name string) *v1.Machine {
	c.t.Helper()
	m, err := client.For[*v1.Machine](c.Client).Get(c.Context(), name)
	c.Must(err)
	return m
}

func (c cluster) awaitPhase(m *v1.Machine, phase v1.Phase) {
	c.t.Helper()
	c.eventually(func() error { return equal("phase", c.machine(m.Name).Status.Phase, phase) })
}

func (c cluster) awaitGone(m *v1.Machine) {
	c.t.Helper()
	c.eventually(func() error {
		_, exists := c.Linode.Instance(m.Status.Instance.ID)
		listed := slices.ContainsFunc(c.Machines(""), func(other *v1.Machine) bool { return other.UID == m.UID })
		return equal(m.Name+" exists", exists || listed, false)
	})
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func atMost(what string, got, limit int) error {
	if got > limit {
		return fmt.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
	return nil
}

// ledger checks the creates and deletes that Linode has seen so far.
func (c cluster) ledger(creates, deletes int) {
	c.t.Helper()
	c.Must(c.LedgerIs(creates, deletes)())
}

// rests checks that the ledger reaches these counts and stays there for a while.
func (c cluster) rests(creates, deletes int, d time.Duration) {
	c.t.Helper()
	c.eventually(c.LedgerIs(creates, deletes))
	harness.Consistently(c.t, d, c.LedgerIs(creates, deletes))
}

// awaitCalls waits for n more calls of an operation.
func (c cluster) awaitCalls(op linodesim.Op, n int) {
	c.t.Helper()
	want := c.Linode.Ledger().Count(op) + n
	c.eventually(func() error { return atMost(string(op)+" calls to come", want-c.Linode.Ledger().Count(op), 0) })
}

type counts map[string]int

func image(in linodesim.Instance) string  { return in.Image }
func region(in linodesim.Instance) string { return in.Region }

// holds returns a check of how many instances Linode has with each key.
func (c cluster) holds(key func(linodesim.Instance) string, want counts) func() error {
	return func() error {
		got := counts{}
		for _, in := range c.Linode.Instances() {
			got[key(in)]++
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the simulator holds %v, want %v", got, want)
		}
		return nil
	}
}

func (c cluster) instance(m *v1.Machine) linodesim.Instance {
	c.t.Helper()
	in, ok := c.Linode.Instance(m.Status.Instance.ID)
	if !ok {
		c.t.Fatalf("the instance of %s is gone", m.Name)
	}
	return in
}

func (c cluster) path(m *v1.Machine, name string) string {
	return filepath.Join(c.AgentOf(m).StateDir, name)
}

// put writes a file in each machine's folder, and returns the function that removes them.
func (c cluster) put(name string, machines ...*v1.Machine) (remove func()) {
	for _, m := range machines {
		c.Must(os.WriteFile(c.path(m, name), nil, 0o600))
	}
	return func() {
		for _, m := range machines {
			c.Must(os.Remove(c.path(m, name)))
		}
	}
}

func (c cluster) read(m *v1.Machine, name string) string {
	content, _ := os.ReadFile(c.path(m, name))
	return strings.TrimSpace(string(content))
}

func (c cluster) has(m *v1.Machine, name string) bool {
	_, err := os.Stat(c.path(m, name))
	return err == nil
}

// written returns when an instance wrote a file, or the zero time.
func (c cluster) written(instanceID int, name string) time.Time {
	if a := c.Agent(instanceID); a != nil {
		if info, err := os.Stat(filepath.Join(a.StateDir, name)); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}

func (c cluster) expectEveryDeleteDrained() {
	c.t.Helper()
	for _, deleted := range c.Linode.Ledger().Deletes {
		if at := c.written(deleted.InstanceID, "drained"); at.IsZero() || at.After(deleted.Time) {
			c.t.Errorf("%s was deleted before it had drained", deleted.Label)
		}
	}
}

// expectBudget checks the most instances that Linode ever held, and the fewest
// that still served after any drain.
func (c cluster) expectBudget(fewest, most int) {
	c.t.Helper()
	l := c.Linode.Ledger()
	c.Must(atMost("instances at once", l.Peak, most))
	c.expectEveryDeleteDrained()
	for _, deleted := range l.Deletes {
		at, serving := c.written(deleted.InstanceID, "drained"), 0
		for _, other := range l.Creates {
			from, until := c.written(other.InstanceID, "served"), c.written(other.InstanceID, "drained")
			if !from.IsZero() && !from.After(at) && (until.IsZero() || until.After(at)) {
				serving++
			}
		}
		if serving < fewest {
			c.t.Errorf("%d machines served once %s had drained, want at least %d", serving, deleted.Label, fewest)
		}
	}
}

// failOver kills the leader, waits for the next, and starts the old one again.
func (c cluster) failOver() {
	c.t.Helper()
	old := c.KillLeader()
	c.Leader()
	c.StartServers(old)
}
