package control

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

func TestOnlyAServerIsAPeer(t *testing.T) {
	c := start(t, harness.Options{})
	s, agent := c.Servers()[0], c.AgentOf(c.settle(1)[0])
	both := c.agent(agent)
	both.token = c.admin().token
	for _, request := range []string{"POST /hello", "POST /new-admin", "POST /admit-server", "POST /agent-news", "POST /read-index", "POST /forwarded" + ops + "/cluster/freeze"} {
		c.Must(c.admin().send(raftPort(s), request, "{}").is(http.StatusUnauthorized, "a server's certificate is required"))
		c.Must(both.send(raftPort(s), request, "{}").is(http.StatusForbidden, "does not have the server role"))
	}
	for _, who := range []*caller{c.agent(agent), c.admin()} {
		who.dialer.Config.NextProtos = []string{"skein-raft/1"}
		conn := who.dial(raftPort(s))
		c.Must(equal("protocol", conn.Conn.(*tls.Conn).ConnectionState().NegotiatedProtocol, "skein-raft/1"))
		_, err := conn.awaitHangUp() // Raft would wait for a call.
		c.Must(err)
	}
	c.Must(c.admin().send(agentPort(s), "POST "+agentproto.PathRenew, "").is(http.StatusUnauthorized))

	joiner, err := c.NewServer()
	c.Must(err)
	c.expect(c.controld(joiner, "join", "--token-file", agent.JoinFile), 1, `is for the "agent" role`)
}

func TestAnAgentSpeaksOnlyForItsMachineAndDiesWithIt(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 10 * time.Second})
	s, machines := c.Servers()[0], c.settle(2)
	mine, other := machines[0], machines[1]
	agent := c.AgentOf(mine)
	who := c.agent(agent)

	token, err := certs.ParseToken(c.read(agent.JoinFile), certs.RoleAgent)
	c.Must(err)
	asOther, err := json.Marshal(agentproto.EnrolRequest{UID: string(other.UID), Secret: token.Secret, PublicKey: c.certificateOf(agent).Leaf.RawSubjectPublicKeyInfo})
	c.Must(err)
	c.Must(who.send(agentPort(s), "POST "+agentproto.PathEnrol, string(asOther)).is(http.StatusForbidden, "the join secret is wrong"))
	c.Must(who.send(agentPort(s), "GET "+agentproto.PathBundles+mine.Spec.Config.Resolved.Digest, "").is(http.StatusOK))
	c.Must(who.send(agentPort(s), "GET "+agentproto.PathBundles+"sha256:"+strings.Repeat("0", 64), "").is(http.StatusForbidden, "orders do not name"))

	// What it reports lands on its own machine, and never steers a terminal.
	agent.Kill()
	link := who.link(s)
	c.Must(agentproto.Write(link, agentproto.FromAgent{Report: &agentproto.Report{Version: "9.9\x1b[2J\u202e9"}}))
	c.shows("get machine "+mine.Name+" -o json", `"9.9[2J9"`)
	c.Must(equal("the other machine changed", strings.Contains(c.skein("get machine "+other.Name+" -o json"), "9.9["), false))

	c.skein("delete machine/" + mine.Name + " --force --wait")
	_, err = link.awaitHangUp()
	c.Must(err)
	for _, request := range []string{"POST " + agentproto.PathRenew, "GET " + agentproto.PathLink, "GET " + agentproto.PathBundles + mine.Spec.Config.Resolved.Digest} {
		c.Must(who.send(agentPort(s), request, "").is(http.StatusGone, "no longer part of the cluster"))
	}
}

// F21.
func TestCertificatesRenewWhileRunningAndAfterTheyLapse(t *testing.T) {
	c := start(t, harness.Options{Servers: 3, Config: "timing: {heartbeat: 1s, inventory: 1s, certificates: 6s}"})
	machines := c.settle(2)
	running, off, server := c.AgentOf(machines[0]), c.AgentOf(machines[1]), c.Followers()[0]
	c.skein("cluster status", "the certificate of server ctl-1 expires in")
	expiry := func(s *rig.Server) time.Time {
		conn := c.admin().dial(s.APIAddress())
		return conn.Conn.(*tls.Conn).ConnectionState().PeerCertificates[0].NotAfter
	}

	c.Must(off.Stop())
	c.StopServers(server)
	lapsed, pid, stays := c.agent(off), running.PID(), c.Leader()
	end := time.Now().Add(6 * time.Second)
	for i := 0; time.Now().Before(end); i++ {
		// With one server down, each of these needs the link between the other two.
		c.write(fmt.Sprint("during-", i), 1)
		time.Sleep(200 * time.Millisecond)
	}
	c.Must(equal("the server's certificate outlasts its first", expiry(stays).After(end), true))
	c.eventually(func() error {
		return equal("the agent's certificate outlasts its first", c.certificateOf(running).Leaf.NotAfter.After(end), true)
	})
	c.Must(equal("the agent's process", running.PID(), pid))
	c.Must(lapsed.send(agentPort(stays), "GET "+agentproto.PathLink, "").is(http.StatusUnauthorized, "expired"))

	c.Must(off.Start())
	c.StartServers(server)
	c.awaitAgents(2)
	c.Must(equal("the lapsed server is renewed", expiry(server).After(end), true))
	c.Must(equal("the lapsed agent is renewed", c.certificateOf(off).Leaf.NotAfter.After(end), true))
	c.Must(c.LedgerIs(2, 0)())
}
