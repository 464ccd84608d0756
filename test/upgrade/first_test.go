package upgrade

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

const firstCommit = "45dee09"

func TestAnAgentOfTheFirstReleaseIsNamedAndNeverReplacedForItsAge(t *testing.T) {
	t.Parallel()
	first := built(t, func() (string, error) { return build(firstCommit, "0.0.0-first", "./agent/cmd/skein-agent") })
	c := &cluster{t: t, links: t.TempDir(), this: release(harness.BinDir(t))}
	c.use(c.this, rig.Controld, rig.CLI)
	c.use(first, rig.AgentBin)
	const heartbeat = time.Second
	c.Cluster = harness.Start(t, harness.Options{Servers: 1, BinDir: c.links, Heartbeat: heartbeat})
	c.Apply(`
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: 2
  health: {replaceAfter: 2s}
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}
      readiness: [{name: up, exec: ["true"]}]
`)
	readyAndNamed := func() error {
		for _, m := range c.Machines(v1.LabelDeployment + "=web") {
			named := slices.ContainsFunc(m.Status.Waiting, func(w v1.Wait) bool { return w.Reason == "AgentTooOld" && w.Trouble })
			if !named || m.Status.ReadySince == nil {
				return fmt.Errorf("%s is ready since %v, and waits for %v", m.Name, m.Status.ReadySince, m.Status.Waiting)
			}
		}
		return c.LedgerIs(2, 0)()
	}
	harness.Eventually(t, readyAndNamed)
	process, began := processOf(t, c.Agents()[0]), time.Now()
	c.Must(says(c.Skein("exec", "deployment/web", "--", "true"), 1, "AgentTooOld"))
	c.MustSkein("cluster", "rotate-gossip-key")
	harness.Consistently(t, 7*heartbeat, readyAndNamed)
	harness.Eventually(t, func() error { return says(c.Skein("events"), 0, "GossipKeyRotated") })

	// It has no pool to join, and must neither exit nor spin for want of one.
	stat, err := process.Stat()
	c.Must(err)
	if share := stat.CPUTime() / time.Since(began).Seconds(); stat.State == "Z" || share > 0.1 {
		t.Errorf("the agent is in state %s, and has used %.0f%% of a core", stat.State, 100*share)
	}
}

func processOf(t *testing.T, a *rig.Agent) procfs.Proc {
	all, err := procfs.AllProcs()
	i := slices.IndexFunc(all, func(p procfs.Proc) bool {
		argv, _ := p.CmdLine() // It may have ended.
		return slices.Contains(argv, a.StateDir)
	})
	if i < 0 {
		t.Fatalf("no process has the state folder %s (%v)", a.StateDir, err)
	}
	return all[i]
}
