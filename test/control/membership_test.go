package control

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

func (c cluster) voters() string {
	var ids []string
	for _, s := range c.status().Servers {
		if s.Voter {
			ids = append(ids, s.ID)
		}
	}
	return fmt.Sprint(ids)
}

func TestRemovalKeepsAQuorumAndTheRemovedServerIsRefused(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	c.shows("cluster status", "3 of 3 healthy", "quorum survives 1 more failure", c.status().Servers[0].Version)
	c.refused("cluster remove ctl-9", `there is no server "ctl-9"`)
	followers := c.Followers()
	dead, alive := followers[0], followers[1]
	dead.Kill()
	c.write("missed", 1)
	c.shows("cluster status", "2 of 3 healthy", "quorum survives 0 more failures", "server "+dead.Name+" does not answer")
	c.Must(equal("the dead server lags", slices.ContainsFunc(c.status().Servers, func(s v1.ServerStatus) bool { return s.Name == dead.Name && s.Lag > 0 }), true))
	c.refused("cluster remove "+alive.Name, "too few healthy voters for a quorum")
	c.refused("cluster transfer-leader "+dead.Name, "not a healthy voter")

	c.skein("cluster remove " + dead.Name)
	c.expect(c.controld(dead, "run"), 1, "this server was removed from the cluster")
	c.expect(c.controld(dead, "recover"), 1, "is still part of a working cluster")

	leader := c.Leader()
	c.skein("cluster remove " + leader.Name)
	c.awaitExit(leader, "this server was removed from the cluster")
	c.shows("cluster status", "1 of 1 healthy")
	c.refused("cluster remove "+c.Leader().Name, "too few healthy voters")
	c.write("after", 1)
}

func TestAJoinTokenAdmitsOneServerInTime(t *testing.T) {
	c := start(t, harness.Options{})
	second, err := c.NewServer()
	c.Must(err)
	third, err := c.NewServer()
	c.Must(err)
	c.expect(c.controld(second, "join", "--token-file", c.WriteFile("expired", c.skein("cluster token --ttl 1ms"))), 1, "expired")
	token := c.WriteFile("token", "\ufeff# for ctl-2\r\n"+c.skein("cluster token")+"\r\n")

	third.Name = "ctl-1"
	c.Must(third.WriteConfig())
	c.expect(c.controld(third, "join", "--token-file", token), 1, "a server named ctl-1 is already a member")
	third.Name = "ctl-3"
	c.Must(third.WriteConfig())

	c.expect(c.controld(second, "join", "--token-file", token), 0)
	c.expect(c.controld(second, "join", "--token-file", token), 1, "already initialised")
	c.expect(c.controld(third, "join", "--token-file", token), 1, "already been used")
	// Until it runs, the new server costs the first nothing, and has nothing to recover.
	time.Sleep(3 * time.Second)
	c.expect(c.controld(second, "recover"), 1, "never received the cluster's state")
	c.StartServers(second)
}

// traffic keeps up writes that a client may not repeat, and reads.
type traffic struct {
	written atomic.Int64
	stop    func()
}

func (c cluster) startTraffic() *traffic {
	ctx, cancel := context.WithCancel(c.t.Context())
	var wg sync.WaitGroup
	load := &traffic{stop: func() { cancel(); wg.Wait() }}
	c.t.Cleanup(load.stop)
	config, err := client.LoadConfig(c.AdminConfig)
	c.Must(err)
	for _, s := range c.Servers() {
		config.Server = "https://" + s.APIAddress()
		api, err := client.New(config)
		c.Must(err)
		_, err = api.Cluster(ctx) // It learns of the other servers.
		c.Must(err)
		wg.Go(func() {
			defer api.Close()
			secrets := client.For[*v1.Secret](api)
			for i := 0; ctx.Err() == nil; i++ {
				name := fmt.Sprint(s.Name, "-", i)
				_, err := secrets.Create(c.t.Context(), secret(name, 1))
				if err == nil {
					_, err = secrets.Get(c.t.Context(), name)
				}
				if err != nil {
					c.t.Errorf("%s: %v", name, err)
				}
				load.written.Add(1)
			}
		})
	}
	return load
}

func (c cluster) awaitMore(load *traffic) {
	c.t.Helper()
	goal := load.written.Load() + 10
	c.eventually(func() error { return equal("more writes", load.written.Load() >= goal, true) })
}

func TestAPlannedHandoverFailsNoRequest(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	load := c.startTraffic()
	c.awaitMore(load)
	chosen := c.Followers()[1]
	c.skein("cluster transfer-leader "+chosen.Name, "server "+chosen.Name+" is now the leader")
	c.Must(equal("the leader", c.Leader().Name, chosen.Name))
	c.skein("cluster transfer-leader")
	c.Must(equal("the leader stayed", c.Leader() == chosen, false))
	for range 3 {
		c.awaitMore(load)
		leader := c.Leader()
		c.StopServers(leader)
		c.Must(mentions(rig.Tail(leader.Log, 5), "handed over"))
		c.awaitMore(load)
		c.StartServers(leader)
	}
	load.stop()
	list, err := client.For[*v1.Secret](c.Client).List(c.Context(), client.Selector{})
	c.Must(err)
	c.Must(equal("writes kept", int64(len(list.Items)), load.written.Load()))
}

func TestAHandoverPassesOnAQuestionToLinode(t *testing.T) {
	c := start(t, harness.Options{Servers: 2})
	foreign := c.Linode.AddInstance(linodesim.Instance{Label: "legacy", Region: "us-ord", Type: "g6-nanode-1", Image: "linode/debian12"})
	c.settle(0)
	hold := c.Linode.Hold(linodesim.OpGet, linodesim.BeforeEffect)
	defer hold.Release()
	adopt := c.Background(harness.Invocation{Args: []string{"adopt", fmt.Sprint("linode://", foreign.ID), "--into", "deployment/web"}})
	c.AwaitHold(hold)
	c.skein("cluster transfer-leader")
	c.expect(adopt(), 0, "has 1 replica")
}

// F17.
func TestServersThatAllStoppedCleanlyStartAgainInAnyOrder(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	c.write("before", 1)
	voters, servers := c.voters(), c.Servers()
	c.StopServers(servers...)
	c.StartServers(servers[2], servers[1], servers[0])
	c.Must(equal("voters", c.voters(), voters))

	for _, s := range servers {
		c.Must(syscall.Kill(s.PID(), syscall.SIGINT))
	}
	for _, s := range servers {
		c.awaitExit(s, "stopped")
	}
	c.Must(servers[1].Start(c.Context()))
	c.shows("cluster status", "1 of 3 healthy", "no quorum")
	c.StartServers(servers[0], servers[2])
	c.Must(equal("voters", c.voters(), voters))
	c.skein("get secret before")
}

// F18.
func TestEveryServerMovesAndFindsTheOthersThroughTheMachines(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	c.settle(2)
	voters := c.voters()
	for i, s := range c.Servers() {
		s.Kill()
		c.move(s, 101+i)
	}
	for _, s := range c.Servers() {
		c.Must(s.Start(c.Context()))
	}
	c.eventually(func() error { return equal("exit code", c.controld(c.Servers()[0], "admin-config").Code, 0) })
	c.reload()
	c.shows("cluster status", "3 of 3 healthy", c.address(101), c.address(102), c.address(103))
	c.Must(equal("voters", c.voters(), voters))
	c.awaitAgents(2)
	c.settle(3)
	c.Must(c.LedgerIs(3, 0)())
}

// F18.
func TestEveryServerMovesAndFindsTheOthersThroughPeers(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	c.write("before", 1)
	for i, s := range c.Servers() {
		s.Kill()
		c.move(s, 101+i)
		peers := fmt.Sprintf("peers: [%s, %s, %s]\n", c.address(101), c.address(102), c.address(103))
		c.Must(os.WriteFile(s.ConfigFile, append(c.read(s.ConfigFile), peers...), 0o600))
	}
	for _, s := range c.Servers() {
		c.Must(s.Start(c.Context()))
	}
	config := filepath.Join(c.WorkDir, "moved.config")
	c.eventually(func() error {
		return equal("exit code", c.controld(c.Servers()[2], "admin-config", "--admin-config", config).Code, 0)
	})
	c.expect(c.as(config, "get secret before"), 0)
}

// Raft, asked to do this, could refuse every write whenever the first leader led again.
func TestFailedTransfersLeaveTheLeaderAbleToLeadAgain(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	first, lagging := c.Leader(), c.Followers()[0]
	c.StopServers(lagging)
	// Raft waits ever longer before it tries a server again, so this one lags when it is back.
	c.write("missed", 1)
	time.Sleep(12 * time.Second) // The next try is then about 9 s away.
	c.Must(lagging.Start(c.Context()))
	for range 2 { // The second would be the one that sticks.
		c.Skein("cluster", "transfer-leader", lagging.Name)
	}
	first.Pause()
	c.write("meanwhile", 1)
	first.Resume()
	c.write("meanwhile", 1)
	c.shows("cluster transfer-leader "+first.Name, "server "+first.Name+" is now the leader")
	c.write("afterwards", 1)
}
