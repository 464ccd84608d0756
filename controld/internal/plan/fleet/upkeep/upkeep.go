// Package upkeep decides which machines are rebooted, replaced for their age, or
// given a new agent, and takes a machine through such a turn.
//
// Survey says what is due and what must wait, Choose asks the gate, and Advance
// is one machine's next step. All that a turn needs is in the machine's record,
// so a new leader carries on.
package upkeep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/window"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Agenda is a fleet's upkeep at one moment.
type Agenda struct {
	roster.Decision
	// Chores are what only the gate still holds back.
	Chores map[*roster.Member]v1.Chore
	// WindowShut is true if something is due outside the windows.
	WindowShut bool
}

// due lists the machines that have each chore coming.
type due map[v1.Chore]roster.Members

// The order matters: a new machine needs neither of the others, and an old agent may be why a reboot would fail.
var chores = []v1.Chore{v1.ChoreExpiry, v1.ChoreUpgrade, v1.ChoreReboot}

var dueWords = map[v1.Chore]string{v1.ChoreExpiry: "past maxLifetime", v1.ChoreUpgrade: "due a new agent", v1.ChoreReboot: "due a reboot"}

// Survey finds what is due. Braked says whether replacement is stopped.
func Survey(r *roster.Roster, braked bool) Agenda {
	a := Agenda{Chores: map[*roster.Member]v1.Chore{}}
	if r.Assumed {
		return a
	}
	ordered, automatic := a.find(r)
	a.pass(ordered, reason.UpkeepHeld, "silent", "each is heard again or replaced, or you reboot it with --force", (*roster.Member).Silent)
	a.pass(ordered, reason.Untagged, "without the cluster's tag", "you put the tag back", func(m *roster.Member) bool { return m.Status.Instance.Untagged })
	a.pass(automatic, reason.Protected, "protected or in standby", "you unprotect or activate them", (*roster.Member).Pinned)
	a.pass(automatic, reason.UpkeepHeld, "not serving", "each serves again, or is replaced", func(m *roster.Member) bool {
		_, serves := lifecycle.AvailableFrom(m.Machine, r.Spec)
		return !serves
	})
	if automatic.any() && !a.held(r, automatic, braked) {
		a.limitExpiry(r, automatic)
		a.take(automatic)
	}
	a.take(ordered)
	return a
}

func (d due) any() bool {
	return slices.ContainsFunc(chores, func(c v1.Chore) bool { return len(d[c]) > 0 })
}

func (a *Agenda) take(d due) {
	for _, chore := range slices.Backward(chores) {
		for _, m := range d[chore] {
			a.Chores[m] = chore
		}
	}
}

func (a *Agenda) find(r *roster.Roster) (ordered, automatic due) {
	ordered, automatic = due{}, due{}
	policy := v1.UpkeepOf(r.Owner)
	var unpackaged, futile roster.Members
	for _, m := range r.Members {
		if !m.Active() || !m.Started() || m.InUpkeep() || m.Status.Agent == nil || !m.Status.Agent.Upkeep { // An agent that is too old says so itself.
			continue
		}
		u, agent := &m.Status.Upkeep, m.Status.Agent
		if u.RebootOrdered {
			ordered[v1.ChoreReboot] = append(ordered[v1.ChoreReboot], m)
		}
		if u.UpgradeOrdered && r.Status.UpgradeStop == nil && Obstacle(agent, r.Offer()) == "" {
			ordered[v1.ChoreUpgrade] = append(ordered[v1.ChoreUpgrade], m)
		}
		if m.StandIn {
			continue
		}
		if at, expires := lifecycle.ExpiresAt(m.Machine, policy); expires && a.Passed(r.Now, at) {
			automatic[v1.ChoreExpiry] = append(automatic[v1.ChoreExpiry], m)
		}
		outdated := policy.Agent == v1.AgentAuto && !u.UpgradeOrdered && r.Status.UpgradeStop == nil && older(agent.Version, r.Offer().Version)
		watched := policy.Reboot == v1.RebootWhenRequired && !u.RebootOrdered
		switch {
		case outdated && Obstacle(agent, r.Offer()) != "":
			unpackaged = append(unpackaged, m)
		case outdated:
			automatic[v1.ChoreUpgrade] = append(automatic[v1.ChoreUpgrade], m)
		}
		if watched && u.RebootRequired && u.JustRebooted {
			futile = append(futile, m)
		} else if watched && u.RebootRequired {
			automatic[v1.ChoreReboot] = append(automatic[v1.ChoreReboot], m)
		}
	}
	if len(unpackaged) > 0 {
		a.Trouble(reason.NoAgentPackage, Obstacle(unpackaged[0].Status.Agent, r.Offer())+": "+list(unpackaged), "you install the package, or replace the machines")
	}
	if len(futile) > 0 {
		a.Trouble(reason.RebootFutile, "still asking for a reboot just after one, so not rebooted again: "+list(futile), "the request is withdrawn, or you run `skein reboot`")
	}
	return ordered, automatic
}

// pass passes over the machines that match, and names them.
func (a *Agenda) pass(d due, why reason.Reason, what, until string, matches func(*roster.Member) bool) {
	var parts []string
	for _, chore := range chores {
		if passed := d[chore].Filter(matches); len(passed) > 0 {
			parts = append(parts, fmt.Sprintf("%s, but %s: %s", dueWords[chore], what, list(passed)))
			d[chore] = slices.DeleteFunc(d[chore], matches)
		}
	}
	if len(parts) > 0 {
		a.Wait(why, join(parts), until)
	}
}

// held reports whether what Skein starts by itself must wait, and says why.
func (a *Agenda) held(r *roster.Roster, d due, braked bool) bool {
	var parts []string
	for _, chore := range chores {
		if len(d[chore]) > 0 {
			parts = append(parts, fmt.Sprintf("%s %s: %s", reason.Count(len(d[chore]), "machine"), dueWords[chore], list(d[chore])))
		}
	}
	open, changes := windowAt(v1.UpkeepOf(r.Owner).Windows, r.Now)
	if a.WindowShut = !open; !changes.IsZero() {
		a.WakeBy(changes)
	}
	switch spec := r.Owner.RolloutSpec(); {
	case spec != nil && revision.IsSet(spec.Paused):
		a.Wait(reason.UpkeepHeld, join(parts), "you run `skein rollout resume "+r.Ref.String()+"`")
	case !open && changes.IsZero():
		a.Trouble(reason.WindowShut, join(parts), "you give spec.upkeep a window that opens")
	case !open:
		a.Wait(reason.WindowShut, join(parts), "the next window opens at "+reason.Clock(changes))
	case braked:
		a.Wait(reason.UpkeepHeld, join(parts), "replacement is no longer stopped")
	case r.Members.Any(func(m *roster.Member) bool {
		return m.AwaitsRollout() || m.Updating() || m.Ready() && m.InOldBalancer()
	}):
		a.Wait(reason.UpkeepHeld, join(parts), "the rollout ends")
	default:
		return false
	}
	return true
}

// windowAt reports whether any window is open, and when that may change. No windows means always.
func windowAt(windows []v1.Window, now time.Time) (open bool, changes time.Time) {
	for _, spec := range windows {
		w, err := window.New(spec.Cron, spec.TimeZone, spec.For.Std())
		if err != nil { // It was valid when it was stored. One that no longer is allows nothing.
			continue
		}
		isOpen, until := w.At(now)
		if open = open || isOpen; changes.IsZero() || !until.IsZero() && until.Before(changes) {
			changes = until
		}
	}
	return open || len(windows) == 0, changes
}

// limitExpiry keeps only the oldest few. Were all marked to go, deletePolicy
// would choose among them, and under a short lifetime the oldest might stay for ever.
func (a *Agenda) limitExpiry(r *roster.Roster, d due) {
	expired := d[v1.ChoreExpiry]
	if len(expired) == 0 {
		return
	}
	slices.SortStableFunc(expired, func(a, b *roster.Member) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	atOnce := cmp.Or(r.Budget.Surge, r.Budget.Unavailable)
	a.Wait(reason.Expired, fmt.Sprintf("%s past maxLifetime, replaced %d at a time: %s", reason.Count(len(expired), "machine"), atOnce, list(expired)), "the budget lets each go, the oldest first")
	d[v1.ChoreExpiry] = expired[:min(len(expired), atOnce)]
	for _, chore := range chores[1:] {
		d[chore] = slices.DeleteFunc(d[chore], func(m *roster.Member) bool {
			at, _ := lifecycle.ExpiresAt(m.Machine, v1.UpkeepOf(r.Owner))
			return !r.Now.Before(at)
		})
	}
}

func join(parts []string) string { return strings.Join(parts, "; ") }

func list(members roster.Members) string {
	const shown = 5
	var all []string
	for _, m := range members[:min(shown, len(members))] {
		all = append(all, m.Name)
	}
	if more := len(members) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(all, ", "), more)
	}
	return strings.Join(all, ", ")
}
