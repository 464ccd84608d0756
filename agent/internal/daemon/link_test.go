package daemon

import (
	"bytes"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/agent/internal/fakeserver"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/gossip"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func TestEnrolsAndThenSendsOnlyHeartbeats(t *testing.T) {
	r := newRig(t)
	r.options.Bind = net.ParseIP("127.0.0.9")
	r.run()
	r.awaitReady()
	before := r.Get()
	r.AwaitBeats(3)
	if before.UID != "uid-1" || before.Report.Revision != "r1" || !strings.HasPrefix(before.Peer, "127.0.0.9:") {
		t.Errorf("linked as %s from %s with %+v", before.UID, before.Peer, before.Report)
	}
	if after := r.Get(); len(after.Reports)-len(before.Reports) > after.Links-before.Links {
		t.Errorf("an idle agent sent reports: %+v", after.Reports)
	}
}

func TestEnrolmentKeepsItsKeyAcrossRestarts(t *testing.T) {
	r := newRig(t)
	r.server.Down.Store(true)
	r.run()
	r.Await("two tries", func(s shared) bool { return len(s.EnrolKeys) >= 2 })
	r.stop()
	r.server.Down.Store(false)
	r.run()
	r.awaitReady()
	if keys := slices.CompactFunc(slices.Clone(r.Get().EnrolKeys), bytes.Equal); len(keys) != 1 {
		t.Errorf("offered %d keys", len(keys))
	}
}

func TestRefusesToStart(t *testing.T) {
	for want, prepare := range map[string]func(*rig){
		"there is no join file": func(r *rig) { must(r.t, os.Remove(r.options.JoinFile)) },
		"not a join token":      func(r *rig) { must(r.t, os.WriteFile(r.options.JoinFile, []byte("x"), 0o600)) },
		"the join secret is wrong": func(r *rig) {
			token := r.Token("uid-1", r.server.Addr)
			token.Secret = "another"
			r.join(token)
		},
		certs.ErrWrongCA.Error(): func(r *rig) { r.join(fakeserver.New(r.t).Token("uid-1", r.server.Addr)) },
		"has format 2":           func(r *rig) { must(r.t, os.WriteFile(r.path("state.json"), []byte(`{"version":2,"work":7}`), 0o600)) },
		"is damaged":             func(r *rig) { must(r.t, os.WriteFile(r.path("state.json"), []byte(`{"vers`), 0o600)) },
		"another skein-agent is using": func(r *rig) {
			r.run()
			r.awaitReady()
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			prepare(r)
			err := Run(t.Context(), r.options)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestRemembersLearntServersWithoutAJoinFile(t *testing.T) {
	r := newRig(t)
	second := r.Start()
	r.Set(func(s *shared) { s.Cluster.Endpoints = []string{r.server.Addr, second.Addr} })
	r.run()
	r.awaitReady()
	r.stop()
	r.server.Stop()
	must(t, os.Remove(r.options.JoinFile))
	r.restart()
	if got := r.Get().Server; got != second.Addr {
		t.Errorf("linked to %s, want %s", got, second.Addr)
	}
}

func TestLeavesASilentServer(t *testing.T) {
	r := newRig(t)
	r.run()
	r.awaitReady()
	second := r.Start()
	r.Set(func(s *shared) { s.Cluster.Endpoints = []string{r.server.Addr, second.Addr} })
	r.server.Mute.Store(true)
	r.Await("the move", func(s shared) bool { return s.Server == second.Addr && s.Report != nil && s.Report.Ready })
}

func TestRenewsInGoodTime(t *testing.T) {
	r := newRig(t)
	r.Set(func(s *shared) { s.CertLife, s.Cluster.Heartbeat = 3*time.Second, host.Duration(time.Second) })
	r.Order(func(o *orders) { o.Drain = steps("d", "echo once >>log; "+until("go")) })
	r.run()
	r.Await("a renewal", func(s shared) bool { return s.Renewals > 0 })
	r.touch("go")
	r.awaitDrained("d")
	r.wantFile("log", "once\n")
}

func TestRenewsALapsedCertificate(t *testing.T) {
	r := newRig(t)
	r.Set(func(s *shared) { s.CertLife = -time.Minute })
	r.run()
	r.Await("a renewal", func(s shared) bool { return s.Renewals > 0 })
	r.Set(func(s *shared) { s.CertLife = time.Hour })
	r.awaitReady()
}

func TestAGoneMachineIsLeftAloneUntilAdopted(t *testing.T) {
	r := newRig(t)
	r.Order(func(o *orders) { o.Drain = steps("d", "echo $$ >pid; "+until("go"), "echo drained >log") })
	r.run()
	r.awaitFile("pid", "\n")
	r.Set(func(s *shared) { s.Refuse = http.StatusGone })
	r.server.HangUp()
	r.awaitFile("state.json", `"gone": true`)
	r.awaitEnded("pid")

	r.stop()
	r.touch("go")
	asked := r.Get().Requests
	r.run()
	r.Await("one more question", func(s shared) bool { return s.Requests > asked })
	r.wantFile("log", "")

	// The new machine's orders have a lower index than the old one's.
	r.stop()
	r.Set(func(s *shared) { s.Refuse, s.Orders = 0, &orders{Machine: "db-1", Revision: "adopted"} })
	r.join(r.Token("uid-2", r.server.Addr))
	r.restart()
	r.AwaitReport("the new machine", func(got report) bool { return got.Revision == "adopted" && got.Drain == nil })
	if uid := r.Get().UID; uid != "uid-2" {
		t.Errorf("linked as %s", uid)
	}
	r.wantFile("log", "")
}

func (r *rig) awaitEnded(pidFile string) {
	r.t.Helper()
	stat := "/proc/" + strings.TrimSpace(r.read(pidFile)) + "/stat"
	r.Await("the process to end", func(shared) bool {
		data, err := os.ReadFile(stat)
		return errors.Is(err, os.ErrNotExist) || bytes.Contains(data, []byte(") Z "))
	})
}

func TestIgnoresOlderOrders(t *testing.T) {
	r := newRig(t)
	r.Set(func(s *shared) { s.Orders = &orders{Epoch: 2, Index: 10, Revision: "new"} })
	r.run()
	r.awaitReady()
	for _, old := range []orders{{Epoch: 2, Index: 9}, {Epoch: 1, Index: 99}} {
		old.Drain = steps("d", "echo drained >log")
		r.Set(func(s *shared) { s.Orders = &old })
		r.restart()
		r.AwaitBeats(2)
		if got := r.AwaitReport("ready", func(got report) bool { return got.Ready }); got.Drain != nil || got.Revision != "new" {
			t.Errorf("obeyed %+v", old)
		}
	}
	r.wantFile("log", "")
	r.Set(func(s *shared) { s.Orders = &orders{Epoch: 3, Index: 1, Drain: steps("restored")} })
	r.awaitDrained("restored")
}

func TestWorkloadsOutliveTheControlPlane(t *testing.T) {
	r := newRig(t)
	code := r.code("echo check >>log", "echo apply >>log")
	r.Order(func(o *orders) {
		o.Readiness = []host.Check{{Name: "own", Exec: shell("echo >>checks"), Period: quick}}
		o.Config = &agentproto.Config{ID: "c", Code: code, DriftCheck: quick}
	})
	r.run()
	r.awaitFile("log", "check")
	r.server.Down.Store(true)
	r.server.HangUp()
	awaitTries := func() {
		asked := r.Get().Requests
		r.Await("more tries", func(s shared) bool { return s.Requests >= asked+4 })
	}
	awaitTries()
	before := r.read("log")
	awaitTries()
	r.stop()
	r.run()
	checks := r.read("checks")
	awaitTries()
	r.wantFile("log", before)
	r.awaitFile("checks", checks+"\n")

	reports := len(r.Get().Reports)
	r.server.Down.Store(false)
	r.awaitFile("log", before+"check")
	if first := r.Get().Reports[reports]; !first.Ready || first.Config.Result.Outcome != host.OutcomeClean {
		t.Errorf("the first report after the outage is %+v", first)
	}
	if applies := strings.Count(r.read("log"), "apply"); applies != 1 {
		t.Errorf("applied %d times", applies)
	}
}

func TestGossipFindsAServerThatMovedAndTakesNewKeys(t *testing.T) {
	r := newRig(t)
	r.options.Bind = net.ParseIP("127.0.0.1")
	moved, keys := r.Start(), [][]byte{gossip.NewKey()}
	pool, err := gossip.Start(gossip.Config{
		Name: "server", Bind: "127.0.0.1", Keys: keys, Heartbeat: fakeserver.Heartbeat, Server: &gossip.ServerMeta{Agent: moved.Addr},
	})
	must(t, err)
	defer pool.Close()
	r.Set(func(s *shared) { // The port is taken, so the agent reports another.
		s.Cluster.Gossip = agentproto.Gossip{Keys: keys, Port: int(pool.Addr().Port()), Advertise: "127.0.0.1"}
	})
	r.run()
	port := r.AwaitReport("a port", func(got report) bool { return got.GossipPort != 0 }).GossipPort
	r.Await("an answer", func(shared) bool {
		return pool.Reach(t.Context(), "uid-1", netip.AddrPortFrom(pool.Addr().Addr(), uint16(port)), pool.Servers())
	})
	r.server.Stop()
	r.Await("the move", func(s shared) bool { return s.Server == moved.Addr })

	keys = append(keys, gossip.NewKey())
	r.Set(func(s *shared) { s.Cluster.Gossip.Keys = keys })
	r.AwaitReport("the new keys", func(got report) bool { return got.GossipKeys == gossip.KeyringID(keys) })
}

func TestBrokenGossipStopsNothingElse(t *testing.T) {
	r := newRig(t)
	keys := [][]byte{[]byte("too short")}
	r.Set(func(s *shared) { s.Cluster.Gossip.Keys = keys })
	r.run()
	r.AwaitReport("ready", func(got report) bool { return got.Ready && got.GossipKeys == gossip.KeyringID(keys) })
}
