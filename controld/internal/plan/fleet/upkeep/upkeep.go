// Package upkeep decides which machines are rebooted, replaced for their age, or
// given a new agent, and takes a machine through such a turn.
//
// Survey says what is due and what must wait. Each chore is a kind of turn.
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
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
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

	// kinds are in order: a new machine needs no other chore, and an old agent may be why a reboot would fail.
	kinds []*turn.Kind
}

// due lists the machines that have each chore coming.
type due map[*turn.Kind]roster.Members

// expiry takes no turn: the machine is replaced.
var expiry = &turn.Kind{Chore: v1.ChoreExpiry, What: "past maxLifetime"}

// Survey finds what is due. Braked says whether replacement is stopped.
func Survey(r *roster.Roster, kinds []*turn.Kind, braked bool) Agenda {
	a := Agenda{Chores: map[*roster.Member]v1.Chore{}, kinds: []*turn.Kind{expiry}}
	for _, k := range kinds {
		if k.Chore != "" {
			a.kinds = append(a.kinds, k)
		}
	}
	ordered, automatic := a.find(r)
	a.pass(ordered, reason.UpkeepHeld, "silent", "each is heard again or is replaced, or you reboot it with --force", (*roster.Member).Silent)
	a.pass(ordered, reason.Untagged, "without the cluster's tag", "you put the tag back", func(m *roster.Member) bool { return m.Status.Instance.Untagged })
	a.pass(automatic, reason.Protected, "protected or in standby", "you unprotect or activate them", (*roster.Member).Pinned)
	a.pass(automatic, reason.UpkeepHeld, "not serving", "each serves again, or is replaced", func(m *roster.Member) bool {
		_, serves := lifecycle.AvailableFrom(m.Machine, r.Spec)
		return !serves
	})
	if slices.ContainsFunc(a.kinds, func(k *turn.Kind) bool { return len(automatic[k]) > 0 }) && !a.held(r, automatic, braked) {
		a.limitExpiry(r, automatic)
		a.take(automatic)
	}
	a.take(ordered)
	return a
}

func (a *Agenda) take(d due) {
	for _, k := range slices.Backward(a.kinds) {
		for _, m := range d[k] {
			a.Chores[m] = k.Chore
		}
	}
}

func (a *Agenda) find(r *roster.Roster) (ordered, automatic due) {
	ordered, automatic = due{}, due{}
	var obstacles []turn.Obstacle
	held := map[turn.Obstacle]roster.Members{}
	for _, m := range r.Members {
		if !m.Active() || !m.Started() || m.InUpkeep() || m.Status.Agent == nil {
			continue
		}
		if at, expires := lifecycle.ExpiresAt(m.Machine, v1.UpkeepOf(r.Owner)); expires && a.Passed(r.Now, at) {
			automatic[expiry] = append(automatic[expiry], m)
		}
		for _, k := range a.kinds[1:] {
			isOrdered := m.Status.Upkeep.Pending(k.Chore)
			if !m.Status.Agent.Upkeep || m.StandIn && !isOrdered { // A machine whose agent is too old says so itself.
				continue
			}
			switch wanted, obstacle := k.Wanted(r, m, isOrdered); {
			case wanted && isOrdered:
				ordered[k] = append(ordered[k], m)
			case wanted:
				automatic[k] = append(automatic[k], m)
			case obstacle.Reason != "":
				if held[obstacle] = append(held[obstacle], m); len(held[obstacle]) == 1 {
					obstacles = append(obstacles, obstacle)
				}
			}
		}
	}
	for _, o := range obstacles {
		a.Trouble(o.Reason, o.Message+": "+held[o].Names(), o.Until)
	}
	return ordered, automatic
}

// pass passes over the machines that match, and names them.
func (a *Agenda) pass(d due, why reason.Reason, what, until string, matches func(*roster.Member) bool) {
	var parts []string
	for _, k := range a.kinds {
		if passed := d[k].Filter(matches); len(passed) > 0 {
			parts = append(parts, fmt.Sprintf("%s, but %s: %s", k.What, what, passed.Names()))
			d[k] = slices.DeleteFunc(d[k], matches)
		}
	}
	if len(parts) > 0 {
		a.Wait(why, strings.Join(parts, "; "), until)
	}
}

// held reports whether what Skein starts by itself must wait, and says why.
func (a *Agenda) held(r *roster.Roster, d due, braked bool) bool {
	var parts []string
	for _, k := range a.kinds {
		if len(d[k]) > 0 {
			parts = append(parts, fmt.Sprintf("%s %s: %s", reason.Count(len(d[k]), "machine"), k.What, d[k].Names()))
		}
	}
	what := strings.Join(parts, "; ")
	open, changes := windowAt(v1.UpkeepOf(r.Owner).Windows, r.Now)
	open = open || r.Assumed && !changes.IsZero() // It opens with no further order.
	if a.WindowShut = !open; !changes.IsZero() {
		a.WakeBy(changes)
	}
	switch spec := r.Owner.RolloutSpec(); {
	case spec != nil && revision.IsSet(spec.Paused):
		a.Wait(reason.UpkeepHeld, what, "you run `skein rollout resume "+r.Ref.String()+"`")
	case !open && changes.IsZero():
		a.Trouble(reason.WindowShut, what, "you give spec.upkeep a window that opens")
	case !open:
		a.Wait(reason.WindowShut, what, "the next window opens at "+reason.Clock(changes))
	case braked:
		a.Wait(reason.UpkeepHeld, what, "enough machines are healthy again")
	case r.Members.Any(func(m *roster.Member) bool {
		return m.AwaitsRollout() || m.Updating() || m.Ready() && m.InOldBalancer()
	}):
		a.Wait(reason.UpkeepHeld, what, "the rollout ends")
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
	expired := d[expiry]
	if len(expired) == 0 {
		return
	}
	slices.SortStableFunc(expired, func(a, b *roster.Member) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	atOnce := cmp.Or(r.Budget.Surge, r.Budget.Unavailable)
	a.Wait(reason.Expired, fmt.Sprintf("%s past maxLifetime, replaced %d at a time: %s", reason.Count(len(expired), "machine"), atOnce, expired.Names()), "maxSurge and maxUnavailable allow each to be replaced, the oldest first")
	d[expiry] = expired[:min(len(expired), atOnce)]
	for _, k := range a.kinds[1:] {
		d[k] = slices.DeleteFunc(d[k], func(m *roster.Member) bool {
			at, _ := lifecycle.ExpiresAt(m.Machine, v1.UpkeepOf(r.Owner))
			return !r.Now.Before(at)
		})
	}
}
