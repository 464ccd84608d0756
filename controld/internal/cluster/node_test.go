package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

type member struct {
	*Node
	// stuck, while held, stops the server from applying entries.
	stuck sync.Mutex
	stop  func()
	// onDuty is true while its one Duty runs.
	onDuty atomic.Bool
}

// startCluster runs servers on real Raft and TLS. The first starts as the only voter.
func startCluster(t *testing.T, size int) []*member {
	t.Helper()
	log, key, cluster := slog.New(slog.DiscardHandler), state.NewClusterKey(), &state.Cluster{ID: "test", Epoch: 1}
	var err error
	cluster.CACert, cluster.CAKey, err = certs.NewCA(cluster.ID, time.Now())
	must(t, err)
	var servers []*state.Server
	var listeners []net.Listener
	for i := range size {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		name := fmt.Sprint("s", i)
		listeners = append(listeners, listener)
		servers = append(servers, &state.Server{Key: state.Key{Name: name}, Title: name, Host: "127.0.0.1", Ports: state.Ports{Raft: listener.Addr().(*net.TCPAddr).Port}})
	}
	var members []*member
	for i, self := range servers {
		path := t.TempDir()
		dir, err := datadir.Create(path)
		must(t, err)
		if i > 0 {
			must(t, CreateLog(dir))
		} else {
			must(t, Seed(dir, key, self.Name, state.NewStore(), func(d *state.Draft) {
				state.Clusters.Put(d, cluster)
				for _, s := range servers {
					state.Servers.Put(d, s)
				}
			}))
		}
		must(t, dir.Save(key, datadir.Identity{ID: self.Name, Lineage: "first", CACert: cluster.CACert, CAKey: cluster.CAKey}))
		must(t, dir.Close())
		dir, err = datadir.Peek(path)
		must(t, err)

		m, store, credentials := new(member), state.NewStore(), peer.NewCredentials(dir, time.Hour, self.Host)
		store.Listen(func(state.View, []state.Change) {
			m.stuck.Lock()
			defer m.stuck.Unlock()
		})
		network := peer.NewNetwork(listeners[i], dir, credentials, func(string) bool { return false }, log)
		m.Node, err = Start(Options{
			Dir: dir, Store: store, Network: network, Credentials: credentials, Self: *self, Log: log,
			Agents: func() int { return 0 }, Hints: func() []string { return nil },
			NewLoop: func(commit func(*state.Entry) error) *leader.Loop {
				return leader.NewLoop(plan.Settings{Heartbeat: time.Second, Inventory: time.Hour}, leader.Edge{
					Store: store, Commit: commit, Log: log, Call: func(context.Context, leader.Job) cloud.Result { return cloud.Result{} },
				})
			},
		})
		must(t, err)
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() {
			m.Run(ctx, func(term context.Context, _ *leader.Loop) {
				m.onDuty.Store(true)
				<-term.Done()
				m.onDuty.Store(false)
			})
		})
		go network.Serve()
		m.stop = sync.OnceFunc(func() {
			cancel()
			running.Wait()
			network.Close()
			must(t, m.Close())
		})
		t.Cleanup(m.stop)
		members = append(members, m)
	}
	eventually(t, "all vote", func() bool {
		return !slices.ContainsFunc(members, func(m *member) bool { return len(m.Voters()) < size })
	})
	return members
}

var written atomic.Int64

// write commits an entry on whichever of the members leads, and returns that one.
func write(t *testing.T, members ...*member) (leads *member) {
	t.Helper()
	eventually(t, "a write is taken", func() bool {
		return slices.ContainsFunc(members, func(m *member) bool {
			leads = m
			loop := m.Loop()
			return loop != nil && loop.Update(t.Context(), addBlob) == nil
		})
	})
	return leads
}

func addBlob(d *state.Draft) error {
	state.Blobs.Put(d, &state.Blob{Key: state.Key{Name: fmt.Sprint(written.Add(1))}, UploadedAt: time.Now()})
	return nil
}

func others(members []*member, but *member) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m == but })
}

func TestALeaderThatCannotCommitStepsDown(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3)
	first := write(t, members...)
	loop := first.Loop()
	first.stuck.Lock()
	release := sync.OnceFunc(first.stuck.Unlock)
	defer release()
	go loop.Update(t.Context(), addBlob) //nolint:errcheck // It hangs.
	next := write(t, others(members, first)...)
	release()
	eventually(t, "it can lead again", func() bool {
		return first.Loop() != nil && first.LeaderID() == first.Self.Name || next.HandOver(t.Context(), first.Self.Name) == nil
	})
	write(t, first)
}

func TestAReadOnAFollowerSeesTheLastWrite(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3)
	for range 10 {
		leads := write(t, members...)
		want := leads.Store.View().Version()
		if view, err := others(members, leads)[0].Sync(t.Context()); err != nil || view.Version() < want {
			t.Fatalf("the follower is behind version %d: %v", want, err)
		}
	}
}

func TestRaftIsNeverAskedToTransferToAServerThatLags(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3)
	first := write(t, members...)
	lagging := others(members, first)[0]
	must(t, lagging.raft.Shutdown().Error()) // It still answers greetings.
	write(t, first)
	var asking sync.WaitGroup
	for range 4 {
		asking.Go(func() {
			if err := first.HandOver(t.Context(), lagging.Self.Name); err == nil || !strings.Contains(err.Error(), "lags by") {
				t.Errorf("got %v", err)
			}
		})
	}
	asking.Wait()
	if err := first.raft.Barrier(0).Error(); err == raft.ErrLeadershipTransferInProgress { //nolint:errorlint // Raft does not wrap it.
		t.Fatal(err)
	}
}

func TestToleranceAndSuccessor(t *testing.T) {
	servers := []v1.ServerStatus{
		{Name: "leader", Voter: true, Healthy: true, Leader: true},
		{Name: "dead", Voter: true},
		{Name: "joining", Healthy: true},
		{Name: "far", Voter: true, Healthy: true, Lag: 9},
		{Name: "near", Voter: true, Healthy: true, Lag: 1},
	}
	if next, err := Successor(servers); err != nil || next.Name != "near" || Tolerance(servers) != 0 {
		t.Errorf("got %s, %v, and a tolerance of %d", next.Name, err, Tolerance(servers))
	}
	if _, err := Successor(servers[:3]); err == nil || Tolerance(servers[:3]) != -1 {
		t.Errorf("got %v, and a tolerance of %d", err, Tolerance(servers[:3]))
	}
}

func TestARequestBacksOffUntilTheLeaderChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &Node{changed: make(chan struct{})}
		n.term.Store(&term{loop: new(leader.Loop)})
		const changeAt = 3 * time.Second
		time.AfterFunc(changeAt, n.announce)
		began, tries, soonAfter := time.Now(), 0, 0
		err := n.OnLeader(t.Context(), func(*leader.Loop) error {
			if tries++; time.Since(began) >= changeAt && time.Since(began) <= changeAt+20*time.Millisecond {
				soonAfter++
			}
			return leader.ErrNotLeading
		}, nil)
		if !errors.Is(err, ErrNoQuorum) || tries > 60 || soonAfter < 2 {
			t.Errorf("%d tries, %d of them right after the change, ended with %v", tries, soonAfter, err)
		}
	})
}

func TestGreetingsSlowDownForAServerThatNeverCatchesUp(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3)
	first := write(t, members...)
	lagging := others(members, first)[0]
	must(t, lagging.raft.Shutdown().Error()) // It still answers greetings.
	for range caughtUp + 1 {
		first = write(t, others(members, lagging)...)
	}
	must(t, first.raft.DemoteVoter(raft.ServerID(lagging.Self.Name), 0, 0).Error())
	greeted := map[time.Time]bool{}
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		greeted[lagging.members.all()[first.Self.Name].at] = true
	}
	if len(greeted) > 25 {
		t.Errorf("it was greeted %d times in four seconds", len(greeted))
	}
}

func TestADutyFollowsTheLeader(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 2)
	first := write(t, members...)
	next := others(members, first)[0]
	eventually(t, "the leader is on duty", first.onDuty.Load)
	eventually(t, "the duty has moved", func() bool {
		if first.Loop() != nil {
			_ = first.HandOver(t.Context(), next.Self.Name) // It is tried again.
		}
		return next.onDuty.Load() && !first.onDuty.Load()
	})
}

func TestAQuestionGetsOneReplyForEachServer(t *testing.T) {
	t.Parallel()
	members := startCluster(t, 3)
	var ask Question[string, string]
	for _, m := range slices.Backward(members) {
		ask = NewQuestion(m.Node, "/name", func(_ context.Context, in string) (string, error) { return in + m.Self.Name, nil })
	}
	members[2].stop()
	var got []string
	for server, reply := range ask(t.Context(), 10*time.Second, "I am ") {
		got = append(got, fmt.Sprintf("%s: %q %v", server.Name, reply.Answer, reply.Err == nil))
	}
	if slices.Sort(got); !slices.Equal(got, []string{`s0: "I am s0" true`, `s1: "I am s1" true`, `s2: "" false`}) {
		t.Errorf("the replies are %v", got)
	}
}
