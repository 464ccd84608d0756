package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
)

// behind names the members that have not just announced the newest level. One
// that is silent counts, since it may come back as the release before.
func behind(members []*state.Server, heard map[string]heard, now time.Time) (names []string) {
	for _, s := range members {
		if h := heard[s.Name]; h.Level < level.Newest || !h.fresh(now) {
			names = append(names, s.Title)
		}
	}
	slices.Sort(names)
	return names
}

// Behind names the servers that keep the cluster's level from rising.
func (n *Node) Behind() []string {
	return behind(state.Servers.List(n.Store.View()), n.members.all(), time.Now())
}

func (n *Node) raiseLevel(ctx context.Context, loop *leader.Loop) error {
	// The members are counted again on the draft, since one may be joining.
	due := func(r state.Reader) bool {
		return state.LevelOf(r) < level.Newest && len(behind(state.Servers.List(r), n.members.all(), time.Now())) == 0
	}
	if !due(n.Store.View()) {
		return nil
	}
	return loop.Update(ctx, func(d *state.Draft) error {
		if due(d) {
			d.RaiseLevel()
			reason.NoteCluster(d, time.Now(), reason.LevelRaised, "every server is upgraded, so new features are on; no server can go back to an earlier release")
		}
		return nil
	})
}
