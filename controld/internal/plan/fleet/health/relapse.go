package health

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// A fault in the template, or in what the machines depend on, makes each successor
// fail as the last did. Linode bills each for a whole hour, so such rounds slow to one an hour.
const (
	// young is how soon after its start a machine's failure is a relapse, and the longest pause between two rounds.
	young = time.Hour
	// freeRelapses are replaced without delay.
	freeRelapses = 3
	// forgiven is how long the count outlasts its last round.
	forgiven = 3 * young
)

// relapse returns when a machine failed, and whether that was soon after its start.
func relapse(m *v1.Machine) (at time.Time, soon bool) {
	at = lifecycle.Condition(m.Status.Conditions, v1.ConditionReady).LastTransitionTime.Time
	return at, m.Status.StartedAt != nil && at.Sub(m.Status.StartedAt.Time) < young
}

// follows reports whether a machine came after the last round, so that machines which fail together count once.
func follows(m *v1.Machine, last *v1.Relapses) bool {
	return m.Status.StartedAt.After(last.LastAt.Time)
}

// countRelapse notes that a machine is replaced for its health, or because its instance is gone.
func (h *Healing) countRelapse(m *v1.Machine, now time.Time) {
	_, soon := relapse(m)
	switch last := h.Relapses; {
	case !soon:
	case last == nil || now.Sub(last.LastAt.Time) > forgiven:
		h.Relapses = &v1.Relapses{Rounds: 1, LastAt: metav1.NewMicroTime(now)}
	case follows(m, last):
		h.Relapses = &v1.Relapses{Rounds: last.Rounds + 1, LastAt: metav1.NewMicroTime(now)}
	}
	if soon && m.Status.Instance.Gone {
		h.Relapses = new(*h.Relapses)
		h.Relapses.Vanished++
	}
}

// pause is what a round waits, after so many before it. Each waits twice as long as the last.
func pause(before int32, health *v1.Health) time.Duration {
	return min(young, min(young, health.ReplaceAfter.Std())<<min(before-freeRelapses+1, 12))
}

// afterVanishing holds back the successors of machines whose instances something else keeps deleting.
func afterVanishing(r *roster.Roster, wanted int) (allowed int, notes plan.Notes) {
	last := r.Status.Relapses
	if last == nil || last.Vanished == 0 || last.Rounds <= freeRelapses || r.Assumed {
		return wanted, notes
	}
	at := last.LastAt.Add(pause(last.Rounds-1, &r.Spec.Health))
	if notes.Passed(r.Now, at) {
		return wanted, notes
	}
	notes.Trouble(reason.CreatesSlowed, fmt.Sprintf("%d rounds of machines failed or vanished soon after their start; something else may be deleting the instances", last.Rounds),
		reason.Clock(at)+", or you run `skein rollout resume "+r.Ref.String()+"`")
	return max(0, wanted-int(last.Vanished)), notes
}

// slowedUntil returns when a machine may be replaced, given the rounds before it.
func slowedUntil(m *v1.Machine, fleet v1.Owner) (at time.Time, rounds int32) {
	last := fleet.OwnerStatus().Relapses
	failedAt, soon := relapse(m)
	if last == nil || last.Rounds < freeRelapses || !soon || !follows(m, last) || failedAt.Sub(last.LastAt.Time) > forgiven {
		return time.Time{}, 0
	}
	return failedAt.Add(pause(last.Rounds, &fleet.SetSpec().Health)), last.Rounds
}
