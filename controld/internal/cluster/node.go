// Package cluster owns Raft: this server's node, who the members are, which of
// them leads, and reads that are linearizable on any of them.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/chans"
)

// Options are what a Node is made from.
type Options struct {
	Dir         *datadir.Dir
	Store       *state.Store
	Network     *peer.Network
	Credentials *peer.Credentials
	Self        state.Server
	Log         *slog.Logger

	// NewLoop makes the loop for a term.
	NewLoop func(commit func(*state.Entry) error) *leader.Loop
	// Agents counts the agents linked to this server.
	Agents func() int
	// Hints lists more Raft addresses at which members may be found.
	Hints func() []string
}

// Node is this server's part in the cluster.
type Node struct {
	Options
	raft   *raft.Raft
	fsm    *fsm
	files  *storage
	logs   raft.LogStore
	failed chan error

	term         atomic.Pointer[term]
	handovers    chan handover
	followed     atomic.Bool
	progress     progress
	silent       atomic.Bool
	members      members
	duties       duties
	askReadIndex func(context.Context, struct{}) (uint64, error)

	mu sync.Mutex
	// changed closes when the leader does.
	changed chan struct{}
}

func raftConfig(id string, log hclog.Logger) *raft.Config {
	c := raft.DefaultConfig()
	c.LocalID, c.Logger, c.ShutdownOnRemove = raft.ServerID(id), log, false
	// A follower notices a dead leader after one to three of these, which keeps a
	// failover under two seconds and still rides out a busy host.
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = 600*time.Millisecond, 600*time.Millisecond, 600*time.Millisecond
	// Followers learn of a commit, and so give agents their orders, within this.
	c.CommitTimeout = 25 * time.Millisecond
	// The loop has one entry in flight at a time, so a deposed leader's log ends
	// far short of the trailing ones. It never gets a snapshot that its own
	// entries overlap, which Raft would send to it again and again.
	c.SnapshotThreshold, c.TrailingLogs, c.SnapshotInterval = 512, 128, 5*time.Second
	return c
}

// Start opens Raft's files and takes part in the cluster. Run must follow.
func Start(opts Options) (*Node, error) {
	n := &Node{Options: opts, failed: make(chan error, 1), handovers: make(chan handover), changed: make(chan struct{})}
	n.members.heard, n.members.nudge = map[string]heard{}, make(chan struct{}, 1)
	log := raftLogger(opts.Log)
	var err error
	if n.files, err = openStorage(opts.Dir, log); err != nil {
		return nil, err
	}
	if n.files.mendedHeader {
		n.Log.Warn("a header page of the Raft log was damaged, and has been rewritten from its copy; no acknowledged write is lost, but check the disk", "file", opts.Dir.Path(datadir.RaftFile))
	}
	n.files.halt = func(err error) {
		n.fail(err)
		select {} // Raft would panic, or carry on. The process is about to exit instead.
	}
	if n.logs, err = raft.NewLogCache(16, n.files); err != nil {
		return nil, err
	}
	transport := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{Stream: silenceable{opts.Network.Stream(), &n.silent}, MaxPool: 3, Timeout: 5 * time.Second, Logger: log})
	n.fsm = &fsm{store: opts.Store, key: opts.Dir.Key, fail: n.fail, log: opts.Log}

	started := make(chan error, 1)
	go func() {
		// Raft would load only the snapshot until it hears from a leader. Without a
		// quorum, that state could be too old to find the others or to know its users.
		config := raftConfig(n.Self.Name, log)
		config.NoSnapshotRestoreOnStart = true
		err := n.files.replay(n.fsm, n.files.surelyCommitted())
		if err == nil {
			n.raft, err = raft.NewRaft(config, n.fsm, n.logs, n.files, n.files.snapshots, transport)
		}
		started <- err
	}()
	select {
	case err = <-started:
	case err = <-n.failed:
	}
	if err != nil {
		return nil, fmt.Errorf("start Raft in %s: %w", opts.Dir.Path(""), err)
	}
	n.serveReads()
	n.serveMembers()
	return n, nil
}

func (n *Node) fail(err error) { chans.Offer(n.failed, err) }

// Failed delivers the error that this server cannot go on after.
func (n *Node) Failed() <-chan error { return n.failed }

// Run keeps the membership, and leads with these duties when elected, until ctx ends.
func (n *Node) Run(ctx context.Context, duties ...Duty) {
	n.duties.list, n.duties.busy = duties, make([]sync.Mutex, len(duties))
	defer n.duties.running.Wait()
	var wg sync.WaitGroup
	wg.Go(func() { n.watchLeader(ctx) })
	wg.Go(func() { n.greetPeers(ctx) })
	wg.Go(func() { n.stepDownWhenStalled(ctx) })
	n.leadWhenElected(ctx)
	wg.Wait()
}

// Close stops Raft. The server stays a voter, and takes up where it left off.
func (n *Node) Close() error { return errors.Join(n.raft.Shutdown().Error(), n.files.Close()) }

func (n *Node) watchLeader(ctx context.Context) {
	observations := make(chan raft.Observation, 16)
	observer := raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	n.raft.RegisterObserver(observer)
	defer n.raft.DeregisterObserver(observer)
	observations <- raft.Observation{} // A leader may have called before the observer was there.
	for chans.Wait(ctx, observations) {
		if id := n.LeaderID(); id != "" {
			n.followed.Store(n.followed.Load() || id != n.Self.Name)
			n.Log.Info("the cluster has a leader", "leader", n.title(id), "term", n.raft.CurrentTerm())
		}
		n.announce()
	}
}

func (n *Node) announce() {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.changed)
	n.changed = make(chan struct{})
}

// Changed returns a channel that closes when the leader changes or takes up its work.
func (n *Node) Changed() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

// LeaderID is empty while this server knows of no leader.
func (n *Node) LeaderID() string {
	_, id := n.raft.LeaderWithID()
	return string(id)
}

// AwaitLeader waits until the leader's id is one that is wanted, and reports false if ctx ends first.
func (n *Node) AwaitLeader(ctx context.Context, wanted func(id string) bool) bool {
	for changed := n.Changed(); !wanted(n.LeaderID()); changed = n.Changed() {
		if !chans.Wait(ctx, changed) {
			return false
		}
	}
	return true
}

// Inherited reports whether this server has followed another since it started. If
// not, its state comes from its disk alone, which may be an old copy.
func (n *Node) Inherited() bool { return n.followed.Load() }

// Term is Raft's current term.
func (n *Node) Term() uint64 { return n.raft.CurrentTerm() }

func (n *Node) title(id string) string {
	if s := state.Servers.Get(n.Store.View(), id); s != nil {
		return s.Title
	}
	return id
}

// Voters lists the ids of the servers that count towards quorum.
func (n *Node) Voters() (ids []string) {
	for _, s := range n.raft.GetConfiguration().Configuration().Servers {
		if s.Suffrage == raft.Voter {
			ids = append(ids, string(s.ID))
		}
	}
	return ids
}

// Majority runs try against each other voter at once, and reports whether it
// succeeded on enough to make, with this server, a majority.
func (n *Node) Majority(try func(id string) error) error {
	voters := n.Voters()
	needed := len(voters)/2 + 1
	mayFail := len(voters) - needed
	for _, err := range chans.Each(voters, func(id string) error {
		if id == n.Self.Name {
			return nil
		}
		return try(id)
	}) {
		if err == nil {
			needed--
		} else if mayFail--; mayFail < 0 {
			return err
		}
		if needed == 0 {
			return nil
		}
	}
	return errors.New("this server knows of no voters")
}
