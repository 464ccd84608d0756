//go:build hosts

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

func web(replicas int, replaceAfter string) string {
	return fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: %d
  health: {replaceAfter: %s}
  template:
    spec:
      providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}
      drain: {onTimeout: Hold, steps: [{exec: [sh, -c, "test -e drained || touch drained"]}]}
`, replicas, replaceAfter)
}

// A fault strikes the largest minority that holds the leader, and returns how it ends.
type fault func(c *cluster, few, many []*rig.Server) (end func())

var faults = []struct {
	name   string
	strike fault
}{
	{"a partition", func(c *cluster, few, many []*rig.Server) func() {
		c.partition(hostsOf(few...), hostsOf(many...))
		return c.heal
	}},
	{"kill -9", func(c *cluster, few, _ []*rig.Server) func() {
		each(few, (*rig.Server).Kill)
		return func() { each(few, func(s *rig.Server) { c.Must(s.Start(c.Context())) }) }
	}},
	{"they can call but not be called", func(c *cluster, few, many []*rig.Server) func() {
		c.deafen(hostsOf(few...), hostsOf(many...), calls)
		return c.heal
	}},
	{"SIGSTOP", func(_ *cluster, few, _ []*rig.Server) func() {
		each(few, (*rig.Server).Pause)
		return func() { each(few, (*rig.Server).Resume) }
	}},
	{"they can be called but not call", func(c *cluster, few, many []*rig.Server) func() {
		c.deafen(hostsOf(many...), hostsOf(few...), calls)
		return c.heal
	}},
	{"they send but receive nothing", func(c *cluster, few, many []*rig.Server) func() {
		c.deafen(hostsOf(few...), hostsOf(many...), everything)
		return c.heal
	}},
	{"kill -9 of every server", func(c *cluster, _, _ []*rig.Server) func() {
		each(c.Servers(), (*rig.Server).Kill)
		each(c.Servers(), func(s *rig.Server) { c.Must(s.Start(c.Context())) })
		return func() {}
	}},
}

func each(servers []*rig.Server, do func(*rig.Server)) {
	for _, s := range servers {
		do(s)
	}
}

func TestHostThreeServersUnderFaults(t *testing.T) { underFaults(start(t, 3)) }
func TestHostFiveServersUnderFaults(t *testing.T)  { underFaults(start(t, 5)) }

func underFaults(c *cluster) {
	c.Apply(web(2, "5m"), "--wait")
	c.Linode.Inject(linodesim.Fault{Kind: linodesim.Lying, Hit: 1, OutOf: 2})
	c.Linode.Inject(linodesim.Fault{Kind: linodesim.Slow, Op: linodesim.OpCreate, Delay: time.Second})
	h := c.newHistory()
	h.startClients(c)
	for i, f := range faults {
		c.Must(c.WaitHealthy(c.Context()))
		servers := append([]*rig.Server{c.Leader()}, c.Followers()...)
		// The fault strikes while creates or drains are under way.
		harness.Eventually(c.t, func() error {
			if result := c.TryApply(web(5-3*(i%2), "5m")); result.Code != 0 {
				return errors.New(result.String())
			}
			return nil
		})
		c.t.Log("fault:", f.name)
		end := f.strike(c, servers[:len(servers)/2], servers[len(servers)/2:])
		goal := h.writes.Load() + 40
		harness.Eventually(c.t, func() error {
			if h.writes.Load() < goal {
				return fmt.Errorf("too few writes under %q", f.name)
			}
			return nil
		})
		end()
	}
	c.Must(c.WaitHealthy(c.Context()))
	h.stop()
	c.awaitReads(h)
	h.check(c)

	c.Apply(web(3, "5m"), "--wait")
	harness.Eventually(c.t, c.holdsOnlyItsMachines)
	c.checkDrains()
}

// awaitReads ends a history with a read from every server.
func (c *cluster) awaitReads(h *history) {
	c.t.Helper()
	for _, s := range c.Servers() {
		harness.Eventually(c.t, func() error {
			if !h.call(s, operation{}) {
				return errors.New(s.Name + " answers no read")
			}
			return nil
		})
	}
}

func (c *cluster) holdsOnlyItsMachines() error {
	var machines, instances []int
	for _, m := range c.Machines("") {
		machines = append(machines, m.Status.Instance.ID)
	}
	for _, in := range c.Linode.Instances() {
		instances = append(instances, in.ID)
	}
	if slices.Sort(machines); !slices.Equal(machines, slices.Sorted(slices.Values(instances))) {
		return fmt.Errorf("Linode holds %v and the machines have %v", instances, machines)
	}
	return nil
}

// checkDrains goes by the agents' own folders, and not by what the servers say.
func (c *cluster) checkDrains() {
	c.t.Helper()
	enrolled := map[string]int{}
	ledger, drained := c.Linode.Ledger(), 0
	for _, a := range c.Agents() {
		state, _ := os.ReadFile(filepath.Join(a.StateDir, "state.json"))
		if !strings.Contains(string(state), `"certificate"`) {
			continue
		}
		token := rig.JoinLine(a.Instance.UserData)
		if twin := enrolled[token]; twin != 0 {
			c.t.Errorf("instances %d and %d both enrolled as one machine", twin, a.Instance.ID)
		}
		enrolled[token] = a.Instance.ID
		if i := slices.IndexFunc(ledger.Deletes, func(d linodesim.Change) bool { return d.InstanceID == a.Instance.ID }); i >= 0 {
			if mark, err := os.Stat(filepath.Join(a.StateDir, "drained")); err != nil || mark.ModTime().After(ledger.Deletes[i].Time) {
				c.t.Errorf("instance %d was deleted before its drain: %v", a.Instance.ID, err)
			}
			drained++
		}
	}
	if drained == 0 {
		c.t.Error("no enrolled machine was deleted, so nothing was checked")
	}
	c.t.Logf("%d creates and %d deletes, %d of them of enrolled machines", len(ledger.Creates), len(ledger.Deletes), drained)
}

// F20.
func TestHostADeposedLeaderWithUncommittedWritesCatchesUpFromASnapshot(t *testing.T) {
	c := start(t, 3)
	h, old, others := c.newHistory(), c.Leader(), c.Followers()
	// It can still confirm a read, so the write enters its log, but no entry arrives.
	c.deafen(hostsOf(others...), hostsOf(old), "meta length gt 1000")
	if h.call(old, operation{write: true, value: strings.Repeat("lost", 2000)}) {
		t.Fatal("a write was acknowledged without a majority")
	}
	c.partition(hostsOf(old), hostsOf(others...))
	for i, compacted := 0, 0; compacted < len(others); i++ {
		h.call(others[0], operation{write: true, value: fmt.Sprint(i)})
		compacted = 0
		for _, s := range others {
			if later, _ := filepath.Glob(filepath.Join(s.DataDir, "snapshots", "*-???*-*[0-9]")); len(later) > 0 {
				compacted++
			}
		}
	}
	c.heal()
	c.awaitReads(h)
	h.check(c)
	if installed, _ := filepath.Glob(filepath.Join(old.DataDir, "snapshots", "*-???*-*")); len(installed) == 0 {
		t.Error("the old leader got no snapshot")
	}
}

func TestHostAMachineCutOffFromTheServersIsKeptWhileItsPeersSeeIt(t *testing.T) {
	c := start(t, 1)
	c.Apply(web(4, "5s"), "--wait")
	var peers []string
	machines := c.Machines("")
	for _, m := range machines[1:] {
		peers = append(peers, m.Status.Instance.PublicIPv4)
	}
	cutOff := []string{machines[0].Status.Instance.PublicIPv4}
	c.partition(cutOff, hostsOf(c.Servers()...))
	harness.Eventually(t, func() error {
		if out := c.MustSkein("describe", "machine/"+machines[0].Name); !strings.Contains(out, "other machines can still reach it") {
			return errors.New(out)
		}
		return nil
	})
	harness.Consistently(t, 20*time.Second, c.LedgerIs(4, 0))

	// With nobody to vouch for it, it is replaced.
	c.partition(cutOff, peers)
	harness.Eventually(t, c.LedgerIs(5, 0))
}
