package simulation

import (
	"maps"
	"strconv"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// request is an operator's command, which may be refused or lost.
type request struct {
	what string
	// about is its target, unless it is for the whole cluster. Objects is the manifest that it brings.
	about   v1.Ref
	objects []v1.Object
	edit    func(*state.Draft, admit.Env) error
	// Committed is called even if the answer is then lost.
	committed, acknowledged func()
}

func (w *world) request(r request) {
	scoped := w.scope != nil && r.about.Name != "" && w.chance(w.scopedShare)
	w.logf("operator (scoped %t): %s", scoped, r.what)
	t := w.leader
	edit := func(d *state.Draft) error {
		env := admit.Env{Settings: settings, Now: w.now, Rand: w.rand, World: t.core.World()}
		if w.previews != nil {
			return w.previews(d, env, r.edit)
		}
		return r.edit(d, env)
	}
	w.submit(func(d *state.Draft) (err error) {
		defer w.noteAsking(d, r)()
		if scoped {
			err = w.asScoped(d, r, edit)
		} else {
			err = edit(d)
		}
		if err == nil && r.committed != nil {
			t.onCommit = append(t.onCommit, r.committed)
		}
		return err
	}, func(err error) {
		if err != nil {
			w.logf("refused: %v", err)
		} else if r.acknowledged != nil {
			r.acknowledged()
		}
	})
}

func (w *world) administer(what string, edit func(*state.Draft, admit.Env) error) {
	w.request(request{what: what, edit: edit})
}

func (w *world) apply(m manifest) {
	var out admit.Outcome
	w.request(request{what: "apply " + m.String(), about: m.ref(), objects: m.objects(), edit: func(d *state.Draft, env admit.Env) (err error) {
		out, err = admit.Apply(d, m.resolved(env), m.objects(), admit.Declare)
		return err
	}, acknowledged: func() { w.checks.acknowledged[m.Name] = out.After[0].(v1.Owner) }})
}

// on runs a command on an object, if that still exists.
func (w *world) on(ref v1.Ref, verb string, edit func(*state.Draft, admit.Env, v1.Object) error) {
	var o v1.Object
	w.request(request{what: verb + " " + ref.String(), about: ref, edit: func(d *state.Draft, env admit.Env) (err error) {
		if o, err = admit.Find(d, ref); err != nil {
			return err
		}
		return edit(d, env, o)
	}, committed: func() {
		if m, ok := o.(*v1.Machine); ok && w.accepted != nil {
			w.accepted(verb, m)
		}
	}})
}

var forced = map[bool]string{true: " --force"}

func (w *world) act(ref v1.Ref, action v1.Action) { w.force(ref, action, false) }

func (w *world) force(ref v1.Ref, action v1.Action, force bool) {
	if action == v1.ActionRelease {
		delete(w.checks.acknowledged, ref.Name)
	}
	w.on(ref, string(action)+forced[force], func(d *state.Draft, env admit.Env, o v1.Object) error {
		w.checks.restarted = w.checks.restarted || action == v1.ActionRestart
		_, err := admit.Act(d, env, o, action, v1.ActionRequest{Force: force})
		return err
	})
}

func (w *world) delete(ref v1.Ref, force bool) {
	delete(w.checks.acknowledged, ref.Name)
	w.on(ref, "delete"+forced[force], func(d *state.Draft, env admit.Env, o v1.Object) error { return admit.Delete(d, env, o, force) })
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
	w.administer(what, func(d *state.Draft, _ admit.Env) error {
		cluster := new(*state.ClusterOf(d))
		change(cluster)
		state.Clusters.Put(d, cluster)
		return nil
	})
}

// editNow commits a change with no leader, as the commands that set a server up do.
func (w *world) editNow(change func(*state.Draft, *state.Cluster)) {
	d := w.store.Draft()
	cluster := new(*state.ClusterOf(d))
	change(d, cluster)
	state.Clusters.Put(d, cluster)
	w.commit(d.Entry(), d.Changes())
}
