package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// caughtUp is how many entries a new server may be behind when it gets a vote.
const caughtUp = 16

// reconcile is the leader's care of the membership. A joined server enters Raft
// only once it is running, and votes only once it has caught up, so neither
// step can cost the quorum. It reports whether one is on its way in.
func (n *Node) reconcile(ctx context.Context) (joining bool) {
	loop := n.Loop()
	if loop == nil {
		return false
	}
	n.members.changing.Lock()
	defer n.members.changing.Unlock()
	heard, members := n.members.all(), n.raft.GetConfiguration().Configuration().Servers
	for _, s := range state.Servers.List(n.Store.View()) {
		h, id := heard[s.Name], raft.ServerID(s.Name)
		if !h.fresh(time.Now()) {
			continue
		}
		var err error
		switch i := slices.IndexFunc(members, func(m raft.Server) bool { return m.ID == id }); {
		case h.Server != *s:
			err = loop.Update(ctx, func(d *state.Draft) error {
				state.Servers.Put(d, &h.Server)
				reason.NoteCluster(d, time.Now(), reason.ServerMoved, "server %s is now %s at %s", s.Title, h.Server.Title, h.Server.Host)
				return nil
			})
		case i < 0:
			joining, err = true, n.raft.AddNonvoter(id, raft.ServerAddress(id), 0, 0).Error()
		case members[i].Suffrage == raft.Voter:
		case h.Index > 0 && h.Index+caughtUp >= n.raft.CommitIndex():
			if err = n.raft.AddVoter(id, raft.ServerAddress(id), 0, 0).Error(); err == nil {
				n.Log.Info("a server has caught up and now votes", "server", s.Title)
			}
		default:
			joining = true
		}
		if err != nil {
			n.Log.Warn("cannot update the membership yet", "server", s.Title, "error", err)
		}
	}
	if err := n.raiseLevel(ctx, loop); err != nil {
		n.Log.Warn("every server is upgraded, but new features cannot be turned on yet", "error", err)
	}
	return joining
}

// Find returns a server by its name or id.
func Find(servers []v1.ServerStatus, name string) (v1.ServerStatus, error) {
	var names []string
	for _, s := range servers {
		if s.Name == name || s.ID == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return v1.ServerStatus{}, fmt.Errorf("there is no server %q; the servers are %v", name, names)
}

// Successor returns the healthy voter, other than the leader, that is least behind.
func Successor(servers []v1.ServerStatus) (v1.ServerStatus, error) {
	fit := slices.DeleteFunc(slices.Clone(servers), func(s v1.ServerStatus) bool { return s.Leader || !s.Voter || !s.Healthy })
	if len(fit) == 0 {
		return v1.ServerStatus{}, errors.New("no other healthy voter can take over; see `skein cluster status`")
	}
	return slices.MinFunc(fit, func(a, b v1.ServerStatus) int { return cmp.Compare(a.Lag, b.Lag) }), nil
}

// Tolerance is how many more voters can fail with a quorum left. It is
// negative if there is none now.
func Tolerance(servers []v1.ServerStatus) int {
	voters, healthy := 0, 0
	for _, s := range servers {
		if s.Voter {
			voters++
			if s.Healthy {
				healthy++
			}
		}
	}
	return healthy - (voters/2 + 1)
}

// Remove takes a server out for good. Commit must store the given edit. A
// leader that is asked to remove itself hands over, and leaves it to the next.
func (n *Node) Remove(ctx context.Context, name string, commit func(edit func(*state.Draft) error) error) error {
	servers := n.Servers(ctx)
	target, err := Find(servers, name)
	if err != nil {
		return err
	}
	if Tolerance(slices.DeleteFunc(slices.Clone(servers), func(s v1.ServerStatus) bool { return s.ID == target.ID })) < 0 {
		return fmt.Errorf("removing %s would leave too few healthy voters for a quorum; add or repair a server first, or remove the dead ones", target.Name)
	}
	if target.ID == n.Self.Name {
		next, err := Successor(servers)
		if err == nil {
			err = n.HandOver(ctx, next.ID)
		}
		return cmp.Or(err, leader.ErrNotLeading)
	}
	n.members.changing.Lock()
	defer n.members.changing.Unlock()
	// Raft first: a server that is refused while it still votes could cost the quorum.
	if n.raft.RemoveServer(raft.ServerID(target.ID), 0, 0).Error() != nil {
		return leader.ErrNotLeading
	}
	return commit(func(d *state.Draft) error {
		Expel(d, target.ID)
		return nil
	})
}

// Expel drops a server's record and refuses its certificate from now on.
func Expel(d *state.Draft, id string) {
	cluster := new(*state.ClusterOf(d))
	cluster.Removed = append(slices.Clip(cluster.Removed), id)
	state.Clusters.Put(d, cluster)
	state.Servers.Delete(d, id)
}
