package preview

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/rollout"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// FrozenNote is what a preview and a real write both say in a freeze.
const FrozenNote = "the cluster is frozen, so nothing happens until `skein cluster resume`"

// notes says what an operator should know of a fleet's outlook, beside its numbers. In a freeze they are about what follows it.
func (w Write) notes(o *Outlook) []string {
	was, is := state.OwnerOf(w.Before, o.Ref), state.OwnerOf(w.After, o.Ref)
	if is == nil {
		return w.slotNotes(o)
	}
	notes := slices.Concat(w.appNotes(o, was, is), w.rolloutNotes(o, is), waitNotes(o, is), w.machineNotes(o, is), w.slotNotes(o))
	if was != nil {
		notes = slices.Concat(w.warnings(o, was, is), notes, upkeepNotes(o, was, is))
	}
	return notes
}

// warnings name the safeguards that the write sets aside.
func (w Write) warnings(o *Outlook, was, is v1.Owner) (notes []string) {
	before, h, end := state.HistoryOf(w.Before, o.Ref), state.HistoryOf(w.After, o.Ref), state.HistoryOf(o.thawed.end, o.Ref)
	if h.Current().Number != before.Current().Number {
		if same := revision.WithHash(before, h.Current().Hash); same != nil && same.Failed != "" {
			notes = append(notes, fmt.Sprintf("this template failed before, as revision %d: %s", same.Number, same.Failed))
		}
		return notes
	}
	if end == nil {
		return nil
	}
	if before.RolledBack != "" && h.RolledBack == "" {
		notes = append(notes, "this is what the fleet was rolled back to, so it no longer shows RolledBack")
	}
	had, has := cmp.Or(was.OwnerStatus().Rollout, &v1.RolloutStatus{}), cmp.Or(is.OwnerStatus().Rollout, &v1.RolloutStatus{})
	progress := lifecycle.Condition(was.OwnerStatus().Conditions, v1.ConditionProgressing)
	stop, stopped := each.Find(was.OwnerStatus().Waiting, func(wait v1.Wait) bool { return wait.Reason == progress.Reason && wait.Trouble })
	switch lifted := stopped && !reason.Has(o.thawed.Waits, reason.Reason(stop.Reason)); {
	case lifted && reason.AnalysisFailed.Is(stop.Reason):
		notes = append(notes, "the canary failed its analysis, and this overrules that: "+stop.Message)
	case lifted:
		notes = append(notes, "the rollout has stopped, and this lets it go on: "+stop.Message)
	case had.Analysis != nil && has.CanaryPassed && !had.CanaryPassed:
		notes = append(notes, "the canary's analysis has not finished, and this goes on without it")
	}
	current, spec := before.Current(), was.RolloutSpec()
	onTrial := spec != nil && spec.Strategy.Canary > 0 && !current.Completed && revision.LastGood(before) != nil
	bypasses := func(c *Course) bool { return c.completes && !c.approved }
	if onTrial && bypasses(&o.thawed) && !bypasses(&o.anyway) && end.Current().Number == current.Number {
		notes = append(notes, fmt.Sprintf("this completes revision %d, though nobody has approved its canary; every later machine then gets that revision, and a rollback would return to it", current.Number))
		if current.Failed != "" && !stopped {
			notes = append(notes, "that revision has failed: "+current.Failed)
		}
	}
	return notes
}

// rolloutNotes say how a change is tried before it reaches every machine.
func (w Write) rolloutNotes(o *Outlook, is v1.Owner) (notes []string) {
	h, spec, status := state.HistoryOf(w.After, o.Ref), is.RolloutSpec(), is.OwnerStatus()
	if len(without(o.Whole.Replace, o.Whole.expired))+len(o.Whole.InPlace) == 0 {
		return nil
	}
	// A stored rollout is that of an earlier revision, until the planner has seen this one.
	sofar := &v1.RolloutStatus{}
	if status.Rollout != nil && status.Revision == h.Current().Number {
		sofar = status.Rollout
	}
	untried := state.LevelOf(w.After) >= level.Third && (!h.Current().Completed || h.Converged != h.Converge)
	soaked := sofar.Soak != nil && sofar.Soak.Passed && sofar.Soak.Converge == h.Converge
	if soak := rollout.SoakTime(is, w.Env.Settings); soak > 0 && untried && !soaked {
		notes = append(notes, fmt.Sprintf("the first machine must stay healthy for %s (strategy.soak) before the rollout goes on", v1.Duration(soak)))
	}
	if spec == nil || spec.Strategy.Analysis == nil || sofar.CanaryPassed || reason.Has(o.thawed.Waits, reason.AnalysisFailed) {
		return notes
	}
	switch a, canary := spec.Strategy.Analysis, spec.Strategy.Canary; {
	case h.Current().Completed:
		return append(notes, "no canary is analysed, because this revision has completed before")
	case canary >= *spec.Replicas:
		return append(notes, "no canary is analysed, because the fleet is no larger than its canary")
	default:
		return append(notes, fmt.Sprintf("the rollout pauses after a canary of %s, and goes on by itself if it passes %s for %s", reason.Count(int(canary), "machine"), reason.Count(len(a.Checks), "check"), a.For))
	}
}

// waitNotes put into words the waits at which the fleet stops.
func waitNotes(o *Outlook, is v1.Owner) []string {
	return each.Map(o.thawed.Waits, func(wait v1.Wait) string {
		switch reason.Reason(wait.Reason) {
		case reason.Paused:
			return "the rollout is paused, so it goes no further until `skein rollout resume`"
		case reason.CanaryPaused:
			return "the rollout pauses after a canary of " + reason.Count(int(is.RolloutSpec().Strategy.Canary), "machine") + ", until " + wait.Until
		default:
			return "the fleet then waits (" + wait.Reason + "): " + wait.Message + "; until " + wait.Until
		}
	})
}

func (w Write) machineNotes(o *Outlook, is v1.Owner) (notes []string) {
	deletes := o.deletes()
	if n := len(deletes) - len(without(deletes, o.anyway.deletes())); n > 0 && o.touched {
		notes = append(notes, "work that is already under way deletes "+reason.Count(n, "machine")+" of those, with or without this")
	}
	for _, m := range o.machines {
		if m.Status.Instance.Adopted && state.Machines.Get(w.Before, m.Name) == nil {
			notes = append(notes, fmt.Sprintf("this adopts instance %d as it is, and the fleet's cost then includes it", m.Status.Instance.ID))
		}
	}
	if o.Whole.standIn {
		notes = append(notes, "an extra machine stands in while others are drained, and is billed by the hour")
	}
	hooks := w.hooks(o)
	if held := each.Union(hooks[string(reason.PreDrainHook)], hooks[string(reason.PreTerminateHook)]); len(held) > 0 {
		notes = append(notes, "a hook holds the delete of "+reason.Names(held)+" until its annotation is removed")
	}
	ill := each.Where(o.machines, func(m *v1.Machine) bool {
		old := state.Machines.Get(w.Before, m.Name)
		return old != nil && lifecycle.Unhealthy(old) && !staysIll(m, is.SetSpec()) && m.Status.ReadySince != nil
	})
	if len(ill) > 0 {
		notes = append(notes, "these machines are unhealthy, and the preview assumes that they recover: "+reason.Names(each.Map(ill, (*v1.Machine).GetName)))
	}
	return notes
}

// hooks names, by the reason of their wait, the machines whose delete a hook holds.
func (w Write) hooks(o *Outlook) map[string][]string {
	held := map[string][]string{}
	prefixes := map[reason.Reason]string{reason.PreDrainHook: v1.PreDrainHookPrefix, reason.PreTerminateHook: v1.PreTerminateHookPrefix}
	for _, name := range o.deletes() {
		m := state.Machines.Get(w.After, name)
		forced := m.Status.Removal != nil && m.Status.Removal.Force
		for why, prefix := range prefixes {
			if !forced && len(lifecycle.Hooks(m, prefix)) > 0 {
				held[string(why)] = append(held[string(why)], name)
			}
		}
	}
	return held
}

func upkeepNotes(o *Outlook, wasOwner, isOwner v1.Owner) (notes []string) {
	was, is := v1.UpkeepOf(wasOwner), v1.UpkeepOf(isOwner)
	when := ", within the budgets"
	if len(is.Windows) > 0 {
		when += " and the upkeep windows"
	}
	if n := len(o.Whole.expired); n > 0 {
		notes = append(notes, reason.Count(n, "machine")+" would be past maxLifetime, and be replaced"+when)
	}
	if o.Before > 0 && is.Reboot == v1.RebootWhenRequired && was.Reboot != is.Reboot {
		notes = append(notes, "machines that already ask for a reboot would be drained and rebooted"+when)
	}
	if o.Before > 0 && is.Agent == v1.AgentAuto && was.Agent != is.Agent {
		notes = append(notes, "agents that are older than the servers' package would be upgraded"+when)
	}
	return notes
}
