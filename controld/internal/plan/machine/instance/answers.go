package instance

import (
	"reflect"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/placement"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// confirmQueue holds the calls that confirm a delete. No set can have its name.
const confirmQueue = "/confirm"

const (
	minLinger = 200 * time.Millisecond
	maxLinger = 30 * time.Second
)

// Look asks Linode about the machine's instance.
func Look(p *plan.Step) { p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpGet}, Answered: looked}) }

func find(p *plan.Step) {
	p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpFind, Label: p.M.Status.Instance.Label}, Answered: found})
}

// worked settles a call that names the instance by its id, and reports whether
// it succeeded. A 404 for such a call is the one proof that an instance is gone.
func worked(w *plan.World, a plan.Answer, doing string) bool {
	gone := a.Is(cloud.NotFound)
	if gone {
		w.Seen[a.For.Name].Gone, a.Err = true, nil
	}
	w.Settle(a, doing)
	return a.Err == nil && !gone
}

func looked(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	if worked(w, a, "asking about the instance") {
		w.Seen[a.For.Name].Saw(a.Instance, a.AskedAt, w.Now)
	}
	return plan.Next{}
}

func retagged(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	if seen := w.Seen[a.For.Name]; worked(w, a, "setting the instance's tags") {
		seen.Writes.Record(a, w.Now)
	}
	return plan.Next{}
}

func deleted(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	if seen := w.Seen[a.For.Name]; worked(w, a, "deleting the instance") {
		if !seen.DeletedAt.IsZero() { // A delete that did nothing has taught nothing of how long one takes.
			w.Linger = 0
		}
		// Only a new batch tries a shorter wait, and with one call: looks that are out together would all miss.
		if w.Now.Sub(w.LastDeleteAt) > w.Linger {
			w.LingerLearnt, w.Linger = false, w.Linger*49/50
		}
		seen.DeletedAt, w.LastDeleteAt = w.Now, w.Now
	}
	return plan.Next{}
}

// afterLinger lets one call at a time learn how long deleted instances stay
// visible, so that the others need only one look each.
func afterLinger(w *plan.World, r *plan.Request, out int) (bool, time.Time) {
	if at := w.Seen[r.For.Name].DeletedAt.Add(w.Linger); w.Now.Before(at) {
		return false, at
	}
	return w.LingerLearnt || out == 0, time.Time{}
}

func confirmed(d *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	switch {
	case a.Is(cloud.NotFound):
		w.LingerLearnt = true
	case a.Err == nil:
		w.LingerLearnt = false
		w.Linger = min(maxLinger, max(minLinger, w.Linger, w.Now.Sub(w.Seen[a.For.Name].DeletedAt)*3/2))
	}
	return looked(d, w, a)
}

// afterRefusal has one machine ask for its whole set while Linode refuses it.
func afterRefusal(w *plan.World, r *plan.Request, out int) (bool, time.Time) {
	refusal, refused := w.Refusals[r.Queue]
	if w.Now.Before(refusal.RetryAt) {
		return false, refusal.RetryAt
	}
	return !refused || out == 0, time.Time{}
}

func created(d *state.Draft, w *plan.World, a plan.Answer, types []string) (next plan.Next) {
	seen, m, set := w.Seen[a.For.Name], state.MachineByUID(d, a.For.Name), a.Queue
	before, first := w.Refusals[set], chooseType(w, set, types)
	switch {
	case a.Err == nil:
		if seen.Instance == nil { // A listing may have found it first.
			seen.Saw(a.Instance, a.AskedAt, w.Now)
		}
		delete(w.Refusals, set)
	case seen.Instance != nil:
	case a.Err.Refused():
		if !fallBack(w, a, types) && !before.RetryAt.After(w.Now) { // Calls that were out together fail as one.
			w.Refusals[set] = w.Failed(before, a.Err)
		}
		seen.Trouble = plan.Trouble{}
		if !seen.Writes.UnsettledAt.IsZero() { // An earlier try may still land, so keep looking.
			seen.SoughtAt = time.Time{}
		}
		next.Wake = placement.Recheck(m, a.Err)
	default:
		seen.Writes.Record(a, w.Now)
		seen.SoughtAt = time.Time{}
		w.Settle(a, "the answer to the create was lost, so Skein looks for the instance before it tries again")
		if seen.Count == 1 {
			seen.RetryAt = time.Time{}
		}
	}
	if !reflect.DeepEqual(w.Refusals[set].Err, before.Err) || chooseType(w, set, types) != first {
		next.WakeMachines(state.Machines.InFleet(d, state.FleetOf(m)), func(m *v1.Machine) bool { return m.Status.Instance.ID == 0 && m.Labels[v1.LabelSet] == set })
	}
	return next
}

// found takes an instance as ours only if it has the label and the tag.
func found(d *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	seen := w.Seen[a.For.Name]
	if a.Err != nil {
		w.Settle(a, "looking for the instance by its label")
		return plan.Next{}
	}
	seen.SoughtAt, seen.Foreign = a.AskedAt, 0
	if seen.FailedOp == cloud.OpFind {
		seen.Err = nil
	}
	for _, instance := range a.Instances {
		switch {
		case instance.Label != a.Call.Label || seen.Instance != nil:
		case cloud.HasTag(instance.Tags, state.ClusterOf(d).Tag()):
			seen.Saw(instance, a.AskedAt, w.Now)
		default:
			seen.Foreign = instance.ID
		}
	}
	return plan.Next{}
}
