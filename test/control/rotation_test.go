package control

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

func (c cluster) keyOf(s *rig.Server) string {
	return string(c.read(filepath.Join(s.DataDir, "cluster.key")))
}

// growByOneThatBoots adds a machine whose agent has its user data and has not started.
func (c cluster) growByOneThatBoots(replicas int) *rig.Agent {
	c.BootOnly(func(linodesim.Instance) bool { return false })
	defer c.BootOnly(nil)
	c.Apply(c.web(replicas))
	c.eventually(func() error { return equal("agents", len(c.Agents()), replicas) })
	return c.Agents()[replicas-1]
}

// restartAll proves that each data folder opens with what its cluster.key holds.
func (c cluster) restartAll() {
	c.t.Helper()
	c.StopServers(c.Servers()...)
	for _, s := range c.Servers() {
		if _, err := os.Stat(filepath.Join(s.DataDir, "cluster.key.spare")); !errors.Is(err, fs.ErrNotExist) {
			c.t.Fatalf("%s keeps a spare key: %v", s.Name, err)
		}
		c.Must(equal("the key of "+s.Name, c.keyOf(s), c.keyOf(c.Servers()[0])))
	}
	c.StartServers(c.Servers()...)
}

func TestTheKeyRotatesPastAbsentAndBootingMachines(t *testing.T) {
	c := start(t, harness.Options{Servers: 3, Heartbeat: time.Second})
	machines := c.settle(2)
	c.Must(c.AgentOf(machines[1]).Stop())
	booting := c.growByOneThatBoots(3)
	old := c.WriteFile("old.key", c.keyOf(c.Leader()))
	c.skein("cluster snapshot before.snap")

	down := c.Followers()[0]
	c.StopServers(down)
	c.refused("cluster rotate-key", "nothing was changed", "server "+down.Name)
	c.StartServers(down)
	c.skein("cluster rotate-key", "Copy cluster.key", "Keep your copy of the old key")
	c.restartAll()
	c.skein("cluster snapshot after.snap")
	s := c.Leader()
	c.expect(c.controld(s, "verify", "--snapshot", "before.snap", "--key-file", old), 0)
	c.expect(c.controld(s, "verify", "--snapshot", "after.snap", "--key-file", old), 1, "wrong cluster key")
	c.expect(c.controld(s, "verify", "--snapshot", "after.snap", "--key-file", filepath.Join(s.DataDir, "cluster.key")), 0)

	c.Must(errors.Join(booting.Start(), c.AgentOf(machines[1]).Start()))
	c.settle(4)
	_, err := c.AddServer(c.Context())
	c.Must(errors.Join(err, c.WaitHealthy(c.Context()), c.LedgerIs(4, 0)()))
	for _, s := range c.Servers()[:3] {
		bundles, _ := filepath.Glob(filepath.Join(s.DataDir, "bundles", "[0-9a-f]*"))
		if _, err := gzip.NewReader(bytes.NewReader(c.read(bundles[0]))); err == nil {
			t.Errorf("%s is not sealed", bundles[0])
		}
	}
	if strings.Contains(c.logs(), "damaged") {
		t.Error("a file still needed the old key")
	}
}

// trusts reports whether an ordinary TLS client, such as kubectl or Prometheus, would accept every server.
func (c cluster) trusts(ca []byte) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	for _, s := range c.Servers() {
		conn, err := tls.Dial("tcp", s.APIAddress(), &tls.Config{RootCAs: roots, ServerName: certs.ServerName})
		if err != nil {
			return false
		}
		conn.Close()
	}
	return true
}

func (c cluster) caOf(config string) []byte {
	loaded, err := client.LoadConfig(config)
	c.Must(err)
	return loaded.CA
}

func TestTheCARotationWaitsForAnAbsentAgentAndNamesIt(t *testing.T) {
	c := start(t, harness.Options{Servers: 3, Heartbeat: time.Second})
	machines := c.settle(2)
	away, old := c.AgentOf(machines[1]), c.caOf(c.AdminConfig)
	outdated, user := c.certificateOf(c.AgentOf(machines[0])), c.addUser("ci", v1.RoleViewer)
	c.Must(away.Stop())

	wait := c.Background(harness.Invocation{Args: strings.Fields("cluster rotate-ca --hold --wait")})
	c.shows("cluster status", "phase Move", "1 agent to connect and take the new CA ("+machines[1].Name+")")
	c.refused("cluster rotate-key", "another rotation must end first", machines[1].Name)
	c.refused("cluster rotate-ca", "phase Move")
	c.Must(away.Start())
	c.expect(wait(), 0, "both CAs work")
	next := []byte(c.skein("cluster ca"))
	c.Must(equal("both are trusted", c.trusts(old) && c.trusts(next) && !bytes.Equal(old, next), true))

	c.skein("cluster rotate-ca --finish --wait", "is retired")
	c.Must(equal("only the new one is trusted", !c.trusts(old) && c.trusts(next), true))
	c.expect(c.as(user, "get machines"), 0, machines[0].Name, "skein user refresh")
	c.expect(c.as(user, "user refresh"), 0, "now has")
	c.Must(equal("the config's CA", string(c.caOf(user)), string(next)))
	c.Must(equal("warnings", c.as(user, "whoami").Stderr, ""))

	c.skein("user refresh")
	stale := c.agent(c.AgentOf(machines[0]))
	stale.dialer.Config.Certificates = []tls.Certificate{outdated}
	c.Must(stale.send(agentPort(c.Leader()), "GET "+agentproto.PathLink, "").is(http.StatusUnauthorized, "new CA"))
	c.restartAll()
	c.obeys(machines[1])
	c.settle(3)
	c.Must(c.LedgerIs(3, 0)())
}

func TestAgentsAndConfigsCatchUpAfterTwoForcedRotations(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: time.Second})
	m := c.settle(1)[0]
	c.Must(c.AgentOf(m).Stop())
	booting := c.growByOneThatBoots(2)
	for range 2 {
		c.skein("cluster rotate-ca")
		c.skein("cluster rotate-ca --force --wait", "is retired")
		c.skein("cluster rotate-key")
	}
	c.refused("cluster rotate-ca --finish", "no rotation")
	c.Must(errors.Join(c.AgentOf(m).Start(), booting.Start()))
	c.settle(2)
	c.obeys(m)
	c.Must(c.LedgerIs(2, 0)())
}

func TestRotationsSurviveCrashes(t *testing.T) {
	c := start(t, harness.Options{Servers: 3, Heartbeat: time.Second})
	m := c.settle(1)[0]
	for _, op := range []client.Operation{client.RotateKey, client.RotateCA} {
		_, err := c.Client.Operate(c.Context(), op, v1.ClusterRequest{})
		c.Must(err)
		// Every server dies at the first sight of each phase. A phase can pass unseen.
		seen := map[v1.RotationPhase]bool{}
		for deadline := c.Context(); !seen[v1.RotationDone]; c.Must(deadline.Err()) {
			status := c.status()
			if status.Quorum && !seen[status.Rotation.Phase] {
				if seen[status.Rotation.Phase] = true; seen[v1.RotationDone] {
					break
				}
				for _, s := range c.Servers() {
					s.Kill()
				}
				for _, s := range c.Servers() {
					c.Must(s.Start(c.Context()))
				}
			}
		}
		t.Log(op, seen)
	}
	c.restartAll()
	c.obeys(m)
	c.Must(c.LedgerIs(1, 0)())
}
