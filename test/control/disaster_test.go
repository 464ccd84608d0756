package control

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// backUp leaves backup.snap and cluster.key in the working folder.
func (c cluster) backUp() {
	c.t.Helper()
	c.skein("cluster snapshot backup.snap", "checksum verified")
	c.WriteFile("cluster.key", string(c.read(filepath.Join(c.Servers()[0].DataDir, "cluster.key"))))
}

func (c cluster) restore(s *rig.Server, snapshot, key string) harness.Result {
	c.t.Helper()
	return c.controld(s, "restore", "--snapshot", snapshot, "--key-file", key)
}

func (c cluster) linodeWrites() int {
	return c.Linode.Ledger().Count(linodesim.OpCreate, linodesim.OpUpdate, linodesim.OpDelete,
		linodesim.OpAddNode, linodesim.OpSetNode, linodesim.OpRemoveNode, linodesim.OpCreateGroup, linodesim.OpDeleteGroup)
}

// awaitListings lets the leader compare itself with Linode a few times.
func (c cluster) awaitListings() {
	c.t.Helper()
	goal := c.Linode.Ledger().Count(linodesim.OpList) + 3
	c.eventually(func() error { return equal("listed again", c.Linode.Ledger().Count(linodesim.OpList) >= goal, true) })
}

func (c cluster) strays() (found []string) {
	c.t.Helper()
	strays, err := c.Client.Strays(c.Context())
	c.Must(err)
	for _, s := range strays {
		found = append(found, fmt.Sprint(s.InstanceID, " ", s.Problem))
	}
	return found
}

// enrol does what the command that adopt prints would do on the instance.
func (c cluster) enrol(a *rig.Agent, command string) {
	c.t.Helper()
	_, rest, _ := strings.Cut(command, "echo ")
	c.Must(a.Stop())
	_, err := c.InstallAgent(a.Instance, strings.Fields(rest)[0])
	c.Must(errors.Join(err, a.Start()))
}

// obeys proves that an agent takes orders, and can fetch its bundle again.
func (c cluster) obeys(m *v1.Machine) {
	c.t.Helper()
	applied := filepath.Join(c.AgentOf(m).StateDir, "applied")
	c.Must(os.Remove(applied))
	c.skein("converge machine/" + m.Name)
	c.eventually(func() error { _, err := os.Stat(applied); return err })
}

func TestARestoreFromAnOlderSnapshotChangesNothingUntilItIsResumed(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	old := c.settle(3)
	user, id := c.addUser("ci", v1.RoleAdmin), c.status().ID
	token, err := certs.ParseToken([]byte(c.skein("cluster token")), certs.RoleServer)
	c.Must(err)
	c.backUp()
	c.settle(4)
	c.skein("delete machine/" + old[2].Name + " --wait")
	newer := c.settle(4)[2:]
	kept, unwanted := newer[0].Status.Instance.ID, newer[1].Status.Instance.ID
	for _, s := range c.Servers() {
		c.Must(s.Wipe())
	}
	writes := c.linodeWrites()

	// The new server has an address that no agent has heard of.
	fresh, err := c.NewServer()
	c.Must(err)
	c.expect(c.restore(fresh, "backup.snap", "cluster.key"), 0, "Restored 3 machines", "frozen")
	c.reload()
	c.StartServers(fresh)
	c.skein("cluster status", id, "1 of 1 healthy", "frozen")
	c.awaitAgents(2)
	for _, m := range old[:2] {
		c.shows("logs machine/"+m.Name, "apply")
	}
	c.awaitListings()
	c.Must(equal("strays", fmt.Sprint(c.strays()), fmt.Sprintf("[%d Missing %d Unknown %d Unknown]", old[2].Status.Instance.ID, kept, unwanted)))
	c.Must(equal("writes to Linode", c.linodeWrites(), writes))

	c.Must(c.user(user, c.address(200)).send(fresh.APIAddress(), "GET /version", "").is(401, "before a restore"))
	token.Endpoints = []string{raftPort(fresh)}
	c.expect(c.controld(c.Servers()[0], "join", "--token-file", c.WriteFile("token", token.Encode())), 1, "expired or is unknown")

	foreign := c.Linode.AddInstance(linodesim.Instance{Label: "database", Region: "us-ord"})
	c.refused(fmt.Sprintf("cluster strays --delete %d,%d", unwanted, old[0].Status.Instance.ID), "is not a stray")
	c.refused(fmt.Sprintf("cluster strays --delete %d,%d", unwanted, foreign.ID), "not this cluster's to delete")
	c.Must(equal("writes to Linode", c.linodeWrites(), writes))
	c.enrol(c.Agent(kept), c.skein(fmt.Sprintf("cluster strays --adopt %d --into deployment/web --delete %d", kept, unwanted)))
	c.skein("events", fmt.Sprint("admin adopted instance ", kept), fmt.Sprintf("admin deleted the stray instances [%d]", unwanted))
	c.skein("scale deployment/web --replicas 3")
	c.awaitAgents(3)

	c.skein("cluster resume")
	final := c.settle(3)
	for i, want := range []int{old[0].Status.Instance.ID, old[1].Status.Instance.ID, kept} {
		c.Must(equal("instance", final[i].Status.Instance.ID, want))
	}
	c.Must(equal("strays", len(c.strays()), 0))
	c.Must(c.LedgerIs(5, 2)())
	c.obeys(old[0])

	// A new machine needs the bundle and the Secret that the backup held.
	c.Must(os.Remove(filepath.Join(c.Dir, "password")))
	c.skein("scale deployment/web --replicas 4")
	c.skein("rollout status deployment/web")
	c.Must(equal("the Secret", string(c.read(filepath.Join(c.Dir, "password"))), password))
}

func TestAFreezeStopsLinodeWritesAndOrdersAndOutlastsARestart(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(1)[0]
	applied, writes := filepath.Join(c.AgentOf(m).StateDir, "applied"), c.linodeWrites()
	c.Must(os.Remove(applied))
	c.skein("cluster freeze")
	c.skein("converge machine/" + m.Name)
	c.expect(c.TryApply(c.web(2)), 0, "the cluster is frozen")
	c.StopServers(c.Servers()...)
	c.StartServers(c.Servers()...)
	c.awaitAgents(1)
	c.awaitListings()
	c.skein("status", "admin froze it", "skein cluster resume")
	c.Must(equal("writes to Linode", c.linodeWrites(), writes))
	_, err := os.Stat(applied)
	c.Must(equal("the agent got no order", errors.Is(err, fs.ErrNotExist), true))

	c.skein("cluster resume")
	c.settle(2)
	c.eventually(func() error { _, err := os.Stat(applied); return err })
}

func TestOneSurvivorRecoversTheClusterAndTheOldServersStayOut(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	m := c.settle(2)[0]
	servers := c.Servers()
	survivor := servers[2]
	c.expect(c.controld(survivor, "recover"), 1, "locked by another skein-controld")
	c.StopServers(survivor)
	c.Leader()
	c.expect(c.controld(survivor, "recover"), 1, "is still part of a working cluster")
	c.StartServers(survivor)
	c.write("last", 1)
	c.Must(c.admin().send(survivor.APIAddress(), "GET "+objects+"/secrets/last", "").is(200))

	servers[0].Kill()
	servers[1].Kill()
	c.StopServers(survivor)
	c.expect(c.controld(survivor, "recover"), 0, "ctl-3 is now the only server")
	c.StartServers(survivor)
	c.skein("cluster status", "1 of 1 healthy")
	c.skein("events", "recovered from server ctl-3")
	c.skein("get secret last")
	c.awaitAgents(2)
	c.obeys(m)

	returned := servers[0]
	c.Must(returned.Start(c.Context()))
	c.eventually(func() error { return mentions(rig.Tail(returned.Log, 10), "restored or recovered without") })
	c.write("later", 1)
	c.Must(c.admin().send(returned.APIAddress(), "GET "+objects+"/secrets/later?resourceVersion=0", "").is(404))
	c.Must(returned.Wipe())
	c.Must(returned.Join(c.Context()))
	c.StartServers(returned)
	c.Must(c.admin().send(returned.APIAddress(), "GET "+objects+"/secrets/later", "").is(200))
	c.Must(c.LedgerIs(2, 0)())
}

func TestADamagedSnapshotOrAWrongKeyIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(0)
	c.backUp()
	good, config := c.read(filepath.Join(c.WorkDir, "backup.snap")), c.read(c.AdminConfig)
	flipped := func(at int) []byte {
		damaged := slices.Clone(good)
		damaged[at] ^= 1
		return damaged
	}
	fresh, err := c.NewServer()
	c.Must(err)
	refused := func(snapshot, key, want string) {
		t.Helper()
		c.expect(c.restore(fresh, snapshot, key), 1, want)
		if _, err := os.Stat(fresh.DataDir); !errors.Is(err, fs.ErrNotExist) || !bytes.Equal(c.read(c.AdminConfig), config) {
			t.Fatalf("a restore refused as %q wrote something", want)
		}
	}
	for _, bad := range []struct {
		content []byte
		want    string
	}{
		{nil, "not a Skein snapshot"},
		{config, "not a Skein snapshot"},
		{good[:len(good)/2], "cut short"},
		{good[:len(good)-1], "cut short"},
		{flipped(len(good) * 3 / 4), "damaged"},
		{flipped(len(good) - 40), "damaged"}, // in the bundle
		{slices.Concat(good, good), "damaged"},
		{bytes.Replace(good, fmt.Append(nil, "snapshot ", level.Newest), []byte("snapshot 9"), 1), "has format 9"},
	} {
		refused(c.WriteFile("bad.snap", string(bad.content)), "cluster.key", bad.want)
	}
	refused("backup.snap", c.WriteFile("wrong.key", strings.Repeat("0", 64)), "wrong cluster key")
	refused("backup.snap", c.AdminConfig, "not a cluster key")
	refused("absent.snap", "cluster.key", "no such file")
	c.expect(c.restore(c.Servers()[0], "backup.snap", "cluster.key"), 1, "already initialised")
	c.skein("get secret database")
}

func TestABackupHoldsOnlySoundBundlesAndOneThatLacksAnyKeepsTheLast(t *testing.T) {
	c := start(t, harness.Options{Servers: 2, Heartbeat: 2 * time.Second})
	c.settle(0)
	rot := func(servers ...*rig.Server) {
		for _, s := range servers {
			files, err := filepath.Glob(filepath.Join(s.DataDir, "bundles", "[0-9a-f]*"))
			c.Must(errors.Join(err, equal("bundles", len(files), 1)))
			c.Must(os.WriteFile(files[0], []byte("rotten"), 0o600))
		}
	}
	rot(c.Servers()[0])
	c.backUp()
	c.Must(mentions(c.logs(), "a bundle was damaged on disk"))
	good := c.read(filepath.Join(c.WorkDir, "backup.snap"))

	rot(c.Servers()...)
	c.skein("cluster snapshot backup.snap", "the backup lacks bundle sha256:", "configbundle/site", "is kept as backup.snap.before-loss-")
	c.skein("cluster snapshot backup.snap")
	left, err := filepath.Glob(filepath.Join(c.WorkDir, "*backup.snap*"))
	c.Must(errors.Join(err, equal("files", len(left), 2)))
	c.Must(equal("the last whole backup is intact", bytes.Equal(c.read(left[1]), good), true))
	c.Apply(c.web(0))
	c.Must(equal("warnings", c.Skein("cluster", "snapshot", "later.snap").Stderr, ""))

	fresh, err := c.NewServer()
	c.Must(err)
	c.expect(c.restore(fresh, "backup.snap", "cluster.key"), 0)
}
