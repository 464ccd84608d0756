package preview

import (
	"testing"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

func TestAForesightHoldsOnlyForWhatHasNotChanged(t *testing.T) {
	d, env := serving(t)
	write := func(before *state.Draft, manifest string, earlier *Foresight) (Write, admit.Outcome) {
		after := before.Fork()
		out := apply(t, after, env, manifest)
		return Write{Before: before, After: after, Changes: after.Changes(), Env: env, Earlier: earlier}, out
	}
	addMachine := func(d *state.Draft) {
		m := new(*state.Machines.List(d)[0])
		m.Name, m.UID = "web-extra", "extra-machine"
		state.Machines.Put(d, m)
	}
	smaller := deployment("replicas: 4,"+budgets, "small")
	first, _ := write(d, smaller, nil)
	foresight := first.Foresee()
	for name, c := range map[string]struct {
		meanwhile func(*state.Draft)
		deletes   int
		// projected is true if the outlook must be made again, and bounded if a generous limit needs none.
		projected, bounded bool
	}{
		"nothing":           {func(*state.Draft) {}, 2, false, true},
		"another's write":   {func(d *state.Draft) { apply(t, d, env, "kind: Secret, metadata: {name: other}, stringData: {a: b}") }, 2, false, true},
		"a machine's news":  {func(d *state.Draft) { state.Machines.Put(d, new(*state.Machines.List(d)[0])) }, 2, false, true},
		"a further machine": {addMachine, 3, true, true},
		"an edit":           {func(d *state.Draft) { apply(t, d, env, deployment("replicas: 7,"+budgets, "small")); addMachine(d) }, 3, true, false},
	} {
		now := d.Fork()
		c.meanwhile(now)
		w, out := write(now, smaller, foresight)
		if w.CheckDeletes(out, c.deletes) != nil || w.CheckDeletes(out, c.deletes-1) == nil {
			t.Errorf("after %s, it does not count as %d deletes", name, c.deletes)
		}
		_, bounded := w.mostDeletes(nil)
		if projected := len(w.recall(w.outlooks(nil))) > 0; projected != c.projected || bounded != c.bounded {
			t.Errorf("after %s: projected %t, bounded %t", name, projected, bounded)
		}
		if afresh, _ := write(now, smaller, nil); afresh.ID() != w.ID() {
			t.Errorf("after %s, the foresight changes the effect", name)
		}
	}
}
