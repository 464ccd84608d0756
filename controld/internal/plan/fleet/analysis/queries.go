package analysis

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/canaryquery"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// subjectOf is new for each analysis, so no answer about an earlier canary is taken for this one's.
func subjectOf(owner v1.Owner, s *v1.AnalysisStatus, c v1.AnalysisCheck) plan.Subject {
	return plan.Subject{Kind: plan.OfQuery, Name: fmt.Sprintf("%s/%s/%d/%s", v1.RefOf(owner), s.Spec, s.StartedAt.UnixMicro(), c.Name)}
}

// Queries returns what to ask for an owner's running analysis, if it has one, by the subject that awaits each answer.
func Queries(r state.Reader, owner v1.Owner) map[plan.Subject]v1.PrometheusQuery {
	rollout := owner.OwnerStatus().Rollout
	if rollout == nil {
		return nil
	}
	s := Standing(owner, rollout.Analysis)
	if s == nil || s.Verdict != v1.VerdictRunning {
		return nil
	}
	var canary, others []*v1.Machine
	for _, m := range state.Machines.InFleet(r, v1.RefOf(owner)) {
		if slices.Contains(s.Canary, m.Name) {
			canary = append(canary, m)
		} else if lifecycle.Active(m) && m.Status.ReadySince != nil && !m.Spec.Standby {
			others = append(others, m)
		}
	}
	queries := map[plan.Subject]v1.PrometheusQuery{}
	for _, c := range v1.AnalysisOf(owner).Checks {
		q := c.Prometheus
		q.Query, _ = canaryquery.Expand(q.Query, canary, others) // Validation refuses an unknown word.
		queries[subjectOf(owner, s, c)] = q
	}
	return queries
}
