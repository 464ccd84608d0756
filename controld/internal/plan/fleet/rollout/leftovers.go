package rollout

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Leftovers is what stands between a fleet and Ready that no other decision mentions.
type Leftovers struct {
	plan.Notes
	// Final is true if nothing else is left, so that only an operator can make the fleet Ready.
	Final bool
	// Stopped is set for a bare set, which does not roll.
	Stopped *v1.Wait
}

// LeftOver names the machines that the rollout has not reached, and will not for now.
func LeftOver(r *roster.Roster) (l Leftovers) {
	if n := r.Members.Count(func(m *roster.Member) bool {
		if m.Available {
			return false
		}
		_, serves := lifecycle.AvailableFrom(m.Machine, r.Spec)
		return serves
	}); n > 0 {
		l.Wait(reason.MinReadySeconds, reason.Count(n, "machine")+" Ready, but not yet for minReadySeconds", fmt.Sprintf("each is confirmed to have served for %d s", r.Spec.MinReadySeconds))
	}
	var pinned, behind []string
	manual, unwritten := 0, 0
	l.Final = len(r.Members) == r.Replicas && !r.Soaking()
	for _, m := range r.Members {
		stays := r.NeedsOperator(m) && !m.AwaitsRollout()
		switch {
		case !m.Kept():
		case m.NeedsNewInstance && !r.Rolls():
			manual++
		case m.Status.Stranded: // Its slot says why.
		case m.NeedsNewInstance && !m.RolloutReplaces:
			pinned, stays = append(pinned, m.Name), m.Status.Update == nil && !m.AwaitsRollout()
		case m.NeedsUpdate && !m.RolloutReplaces && obstacle(m) != "":
			behind, stays = append(behind, fmt.Sprintf("%s (%s)", m.Name, obstacle(m))), stays || m.TooOld
		case !m.Settled() && m.AvailableAndCurrent() && lifecycle.SecretUnwritten(m.Machine): // It says why itself.
			unwritten, stays = unwritten+1, true
		}
		l.Final = l.Final && (stays || m.Settled())
	}
	l.Final = l.Final && len(pinned)+len(behind)+unwritten > 0
	if len(pinned) > 0 {
		l.Trouble(reason.Protected, reason.Count(len(pinned), "machine")+" on an earlier template, but protected, in standby or awaiting an agent: "+reason.Names(pinned),
			"you unprotect, activate or replace them")
	}
	if len(behind) > 0 {
		l.Trouble(reason.LeftBehind, reason.Count(len(behind), "machine")+" not reached by the change: "+reason.Names(behind), "each returns to service, and is then updated")
	}
	if manual > 0 {
		l.explainOnDelete(r, manual)
	}
	return l
}

// obstacle says what keeps a machine that is behind from an ordinary turn.
func obstacle(m *roster.Member) string {
	switch {
	case m.Spec.Standby:
		return "in standby"
	case m.Silent():
		return "silent"
	case m.TooOld:
		return "its agent is too old"
	case lifecycle.Unhealthy(m.Machine):
		return "not ready"
	}
	return ""
}

func (l *Leftovers) explainOnDelete(r *roster.Roster, machines int) {
	const until = "you run `skein replace` or `skein delete` on each"
	message := reason.Count(machines, "machine") + " on an earlier template"
	if r.Ref.Kind != v1.KindMachineSet {
		l.Wait(reason.OnDelete, message+", and the strategy is OnDelete", until)
		return
	}
	l.Wait(reason.OnDelete, message+", and a MachineSet does not roll", until)
	if !HasWork(r) && len(r.Members) == r.Replicas {
		l.Stopped = new(l.Waits[len(l.Waits)-1])
	}
}
