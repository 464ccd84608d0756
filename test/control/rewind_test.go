package control

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// copyDisk copies the lone server's data folder, and returns the way to start from the copy.
func (c cluster) copyDisk() (restore func()) {
	s, saved := c.Servers()[0], filepath.Join(c.t.TempDir(), "data")
	c.StopServers(s)
	c.Must(os.CopyFS(saved, os.DirFS(s.DataDir)))
	c.StartServers(s)
	return func() {
		c.StopServers(s)
		c.Must(errors.Join(os.RemoveAll(s.DataDir), os.Rename(saved, s.DataDir)))
		c.StartServers(s)
	}
}

func TestAnOldDiskFreezesOnInstancesThatItNeverMade(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(1)
	c.Linode.AddInstance(linodesim.Instance{Label: "by-hand", Region: "us-ord", Tags: []string{c.status().Tag}})
	restore := c.copyDisk()
	c.Apply(strings.Replace(c.web(1), "g6-nanode-1", "g6-standard-1", 1), "--wait")
	c.eventually(c.LedgerIs(2, 1))
	newer, writes := c.Machines("")[0].Status.Instance.ID, c.linodeWrites()
	restore()
	c.shows("cluster status", "frozen", "older than its fleet", fmt.Sprint("instance ", newer))
	c.awaitListings()
	c.Must(equal("writes to Linode", c.linodeWrites(), writes))

	// A stray that the operator has chosen to keep freezes nothing again.
	c.skein("cluster resume")
	c.StopServers(c.Servers()[0])
	c.StartServers(c.Servers()[0])
	c.eventually(c.LedgerIs(3, 1))
	c.Must(equal("frozen", c.status().Frozen, ""))
}

func TestAnOldDiskFreezesOnAgentsWithLaterOrders(t *testing.T) {
	c := start(t, harness.Options{})
	machines := c.settle(2)
	restore := c.copyDisk()
	for _, m := range machines {
		c.obeys(m)
	}
	restore()
	c.shows("cluster status", "frozen", "agents hold orders")
	c.skein("cluster resume")
	c.skein("rollout status deployment/web")
	c.obeys(machines[0])
	c.Must(c.LedgerIs(2, 0)())
}

func TestOneAgentThatIsAheadFreezesNothing(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(2)[0]
	agent := c.AgentOf(m)
	agent.Kill()
	_, err := fmt.Fprintln(c.agent(agent).link(c.Servers()[0]), `{"report":{"ready":true,"orders":{"epoch":1,"index":999999}}}`)
	c.Must(err)
	c.shows("events", "AgentAhead", m.Name)
	c.Must(equal("frozen", c.status().Frozen, ""))
}
