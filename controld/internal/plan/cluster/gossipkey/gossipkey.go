// Package gossipkey decides when a rotation of the gossip key may go on.
package gossipkey

import (
	"bytes"
	"reflect"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/gossip"
)

// Planner leaves a heartbeat between stages, for the servers to take up each.
func Planner() plan.Planner {
	var stage *state.Cluster
	var stageAt time.Time
	return plan.Planner{
		Kind: plan.OfGossip,
		Plan: func(d *state.Draft, w *plan.World, _ string) plan.Next {
			cluster := state.ClusterOf(d)
			if cluster.NextGossipKey == nil {
				return plan.Next{}
			}
			if !reflect.DeepEqual(cluster, stage) {
				stage, stageAt = cluster, w.Now
			}
			if w.Now.Sub(stageAt) >= w.Heartbeat {
				rotate(d, w)
			}
			return plan.Next{WakeAt: w.Now.Add(w.Heartbeat)}
		},
		All: func(state.Reader) []string { return []string{""} },
		Concerns: func(c state.Change) []plan.Subject {
			if _, ok := c.New.(*state.Cluster); ok {
				return []plan.Subject{{Kind: plan.OfGossip}}
			}
			return nil
		},
	}
}

// rotate takes a key rotation one stage on, once every agent in touch has
// the last: first all accept the new key, then all use it, then the old one goes.
// An agent that is away gets the keys over its link when it returns.
func rotate(d *state.Draft, w *plan.World) {
	cluster := new(*state.ClusterOf(d))
	keyring := gossip.KeyringID(cluster.GossipKeys)
	for _, m := range state.Machines.List(d) {
		if m.Status.Agent == nil || lifecycle.Silent(m) {
			continue
		}
		if r := w.SeenOf(m).Report; r == nil || r.GossipKeys != "" && r.GossipKeys != keyring {
			return
		}
	}
	if keys := cluster.GossipKeys; bytes.Equal(keys[0], cluster.NextGossipKey) {
		cluster.GossipKeys, cluster.NextGossipKey = keys[:1], nil
		reason.NoteCluster(d, w.Now, reason.GossipKeyRotated, "the old gossip key is no longer accepted")
	} else {
		cluster.GossipKeys = [][]byte{cluster.NextGossipKey, keys[0]}
	}
	state.Clusters.Put(d, cluster)
}
