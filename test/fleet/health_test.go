package fleet

import (
	"net"
	"strconv"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

const (
	quickBeat = 500 * time.Millisecond
	// overdue is long enough for a machine under quickHealth to be replaced, if it is going to be.
	overdue     = 5 * time.Second
	quickHealth = "health: {replaceAfter: 3s}"
)

func TestALostOrUnreadyMachineIsReplaced(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	web := owner{Replicas: 5, Spec: quickHealth}
	machines := c.settle(web)
	c.AgentOf(machines[0]).Kill()
	c.awaitGone(machines[0])
	c.awaitEvent("DrainWaived", "silent for replaceAfter")
	c.put("sick", machines[1])
	c.awaitGone(machines[1])
	c.Must(equal("the unready machine drained", c.has(machines[1], "drained"), true))
	c.settle(web)
	c.ledger(7, 2)
	c.skein("events", "AgentSilent", "Unhealthy")
}

func TestReportProtectionAndMaintenanceKeepADeadMachine(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	const unbraked = "health: {replaceAfter: 3s, maxUnhealthy: 100%"
	reported := c.settle(owner{Name: "reported", Replicas: 1, Spec: unbraked + ", action: Report}"})[0]
	machines := c.settle(owner{Replicas: 3, Spec: unbraked + "}"})
	protected, maintained, migrating := machines[0], machines[1], machines[2]
	c.skein("protect " + ref(protected))
	c.Must(c.Linode.SetMaintenance(maintained.Status.Instance.ID, linodesim.MaintenanceStarted))
	c.Must(c.Linode.SetStatus(maintained.Status.Instance.ID, linodesim.StatusOffline))
	c.Must(c.Linode.SetStatus(migrating.Status.Instance.ID, "migrating"))
	c.AgentOf(reported).Kill()
	c.AgentOf(protected).Kill()

	c.says(ref(reported), "Silent", "health.action is Report")
	c.says(ref(protected), "it is protected")
	c.says(ref(migrating), "Linode reports the instance migrating")
	c.says(ref(maintained), "Linode has the instance in maintenance")
	c.rests(4, 0, overdue)

	c.Must(c.Linode.SetStatus(migrating.Status.Instance.ID, linodesim.StatusRunning))
	c.Must(c.Linode.SetMaintenance(maintained.Status.Instance.ID, linodesim.MaintenanceCompleted))
	c.awaitGone(maintained)
	c.rests(5, 1, 0)
}

func TestADeadMachineIsKeptWhileLinodeCannotBeAsked(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	m := c.settle(owner{Replicas: 3, Spec: quickHealth})[0]
	end := c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage})
	c.AgentOf(m).Kill()
	c.says(ref(m), "Linode has yet to confirm")
	harness.Consistently(t, 2*time.Second, func() error { return equal("removal", c.machine(m.Name).Status.Removal, nil) })
	end()
	c.awaitGone(m)
}

func TestMassSilenceStopsReplacementEvenAsMachinesReturn(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	web := owner{Replicas: 5, Spec: "health: {replaceAfter: 6s}"}
	dead := c.settle(web)[1:]
	for _, m := range dead {
		c.AgentOf(m).Kill()
	}
	c.says(web.ref(), "ReplacementStopped", "4 of 5 machines are unhealthy")
	c.awaitEvent("ReplacementStopped", "maxUnhealthy")
	c.rests(5, 0, 6*time.Second)
	for _, m := range dead {
		c.Must(c.AgentOf(m).Start())
		c.rests(5, 0, quickBeat)
	}
	c.awaitEvent("ReplacementResumed", "")
	c.settle(web)
	c.ledger(5, 0)
}

func TestSilenceAcrossFleetsStopsReplacementInEach(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	for _, name := range []string{"a", "b", "c"} {
		c.settle(owner{Name: name, Replicas: 1, Spec: quickHealth})
	}
	for _, agent := range c.Agents() {
		agent.Kill()
	}
	c.says("deployment/a", "ReplacementStopped", "3 of the cluster's 3 agents are silent")
	c.rests(3, 0, overdue)
}

func TestAFrozenLeaderCostsNoMachine(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	web := owner{Replicas: 4, Spec: "health: {replaceAfter: 8s, maxUnhealthy: 100%}"}
	c.settle(web)
	frozen := c.Leader()
	frozen.Pause()
	c.Leader()
	c.rests(4, 0, 9*time.Second)
	c.skein("rollout status deployment/web")
	frozen.Resume()
	c.Must(c.WaitHealthy(c.Context()))
	c.rests(4, 0, time.Second)
}

func TestAFailedStartIsKeptForInspectionAndThenRemoved(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	web := owner{Kind: set, Replicas: 1, Image: brokenImage, Spec: "health: {startupTimeout: 1s, keepFailed: {count: 5, for: 1h}}"}
	c.apply(web)
	c.says(web.ref(), "KeptForInspection", "cloud-init")
	var failed *v1.Machine
	for _, m := range c.machines(web) {
		if m.Status.Phase == v1.PhaseFailed {
			failed = m
		}
	}
	c.Must(atMost("deletes", len(c.Linode.Ledger().Deletes), 0))
	c.apply(owner{Kind: set, Replicas: 1, Spec: "health: {keepFailed: {count: 5, for: 2s}}"})
	c.awaitGone(failed)
}

func TestBadGossipAndAStalledMemberRemoveNothing(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	web := owner{Replicas: 3, Spec: "health: {replaceAfter: 1m}"}
	stalled := c.AgentOf(c.settle(web)[0])
	server := c.Servers()[0]
	for _, network := range []string{"udp", "tcp"} {
		conn, err := net.Dial(network, net.JoinHostPort(server.Host, strconv.Itoa(server.Ports.Gossip)))
		c.Must(err)
		_, err = conn.Write([]byte("\x01this is not gossip, and has the wrong key if it is"))
		c.Must(err)
		c.Must(conn.Close())
	}
	stalled.Pause()
	c.says(web.ref(), "Silent")
	c.rests(3, 0, 2*time.Second)
	stalled.Resume()
	c.settle(web)
	c.ledger(3, 0)
	c.Must(c.WaitHealthy(c.Context()))
}

func TestAnAgentThatMissedAKeyRotationFindsAServerThatMoved(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: quickBeat})
	web := owner{Replicas: 2}
	machines := c.settle(web)
	away := c.AgentOf(machines[0])
	away.Kill()
	c.skein("cluster rotate-gossip-key")
	c.awaitEvent("GossipKeyRotated", "")
	c.Must(away.Start())
	c.settle(web)

	// Only gossip, under the new key, can tell the agents where the server went.
	server := c.Servers()[0]
	c.StopServers(server)
	server.Ports.Agent = c.freePort(server.Host)
	c.Must(server.WriteConfig())
	c.StartServers(server)
	c.skein("delete deployment/web --wait")
	c.expectEveryDeleteDrained()
}

func (c cluster) freePort(host string) int {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	c.Must(err)
	c.Must(listener.Close())
	return listener.Addr().(*net.TCPAddr).Port
}
