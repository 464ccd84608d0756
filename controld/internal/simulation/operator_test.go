package simulation

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// request submits an operator's command, which may be refused or lost.
func (w *world) request(what string, edit func(*state.Draft, admit.Env) error, acknowledged func()) {
	w.logf("operator: %s", what)
	t := w.leader
	w.submit(func(d *state.Draft) error {
		return edit(d, admit.Env{Settings: settings, Now: w.now, Rand: w.rand, World: t.core.World()})
	}, func(err error) {
		if err != nil {
			w.logf("refused: %v", err)
		} else if acknowledged != nil {
			acknowledged()
		}
	})
}

func (w *world) apply(m manifest) {
	var out admit.Outcome
	w.request("apply "+m.String(), func(d *state.Draft, env admit.Env) (err error) {
		out, err = admit.Apply(d, env, m.objects(), admit.Declare)
		return err
	}, func() { w.checks.acknowledged[m.Name] = out.After[0].(v1.Owner) })
}

// on runs a command on an object, if that still exists.
func (w *world) on(ref v1.Ref, what string, edit func(*state.Draft, admit.Env, v1.Object) error) {
	w.request(what+" "+ref.String(), func(d *state.Draft, env admit.Env) error {
		o, err := admit.Find(d, ref)
		if err != nil {
			return err
		}
		return edit(d, env, o)
	}, nil)
}

func (w *world) act(ref v1.Ref, action v1.Action) { w.force(ref, action, false) }

func (w *world) force(ref v1.Ref, action v1.Action, force bool) {
	if action == v1.ActionRelease {
		delete(w.checks.acknowledged, ref.Name)
	}
	w.on(ref, string(action), func(d *state.Draft, env admit.Env, o v1.Object) error {
		w.checks.restarted = w.checks.restarted || action == v1.ActionRestart
		_, err := admit.Act(d, env, o, action, v1.ActionRequest{Force: force})
		return err
	})
}

func (w *world) delete(ref v1.Ref, force bool) {
	delete(w.checks.acknowledged, ref.Name)
	w.on(ref, fmt.Sprintf("delete (force %t)", force), func(d *state.Draft, env admit.Env, o v1.Object) error { return admit.Delete(d, env, o, force) })
}

func (w *world) edit(ref v1.Ref, what string, change func(*v1.Machine)) {
	w.on(ref, what, func(d *state.Draft, env admit.Env, o v1.Object) error {
		m := new(*o.(*v1.Machine))
		m.Annotations = maps.Clone(m.Annotations)
		change(m)
		_, err := admit.Apply(d, env, []v1.Object{m}, admit.Edit)
		return err
	})
}

func (w *world) freeze(why string) {
	w.editCluster("set frozen to "+strconv.Quote(why), func(c *state.Cluster) { c.Frozen = why })
}

func (w *world) raiseLevel() {
	w.editCluster("upgrade the last server", func(c *state.Cluster) { c.Level = level.Newest })
}

func (w *world) editCluster(what string, change func(*state.Cluster)) {
	w.request(what, func(d *state.Draft, _ admit.Env) error {
		cluster := new(*state.ClusterOf(d))
		change(cluster)
		state.Clusters.Put(d, cluster)
		return nil
	}, nil)
}

// stayAtLevel makes a new world one in which a server of an earlier release remains.
func (w *world) stayAtLevel(at int) {
	d := w.store.Draft()
	cluster := new(*state.ClusterOf(d))
	cluster.Level = at
	state.Clusters.Put(d, cluster)
	w.commit(d.Entry(), d.Changes())
}
