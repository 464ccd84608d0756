package simulation

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/analysis"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/autoscale"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// analysis gives the canary one check. Analysis is what Prometheus answers: "well", "errors" or "nothing".
func (m manifest) analysis(owner v1.Owner) {
	if m.Analysis != "" && m.Canary > 0 && owner.RolloutSpec() != nil {
		check := v1.AnalysisCheck{Name: "errors", Max: new(0.01), Prometheus: v1.PrometheusQuery{URL: loadQuery.URL, Query: m.Analysis}}
		owner.RolloutSpec().Strategy.Analysis = &v1.Analysis{For: v1.Duration(time.Minute), Checks: []v1.AnalysisCheck{check}}
	}
}

// answerChecks plays Prometheus, and fails the run if a canary passes on anything but good answers.
func (w *world) answerChecks(view state.Reader) {
	if w.leader.paused(w.now) {
		return
	}
	for _, owner := range state.Fleets(view) {
		for subject, q := range analysis.Queries(view, owner) {
			r := autoscale.Reading{At: w.now}
			switch q.Query {
			case "errors":
				r.Value = 0.2
			case "nothing":
				r.Err = "the query's result is empty"
			}
			w.tell(leader.Measured{Query: subject, Reading: r})
		}
		if rollout := owner.OwnerStatus().Rollout; rollout != nil {
			if s := analysis.Standing(owner, rollout.Analysis); s != nil && s.Verdict == v1.VerdictPassed &&
				(w.now.Sub(s.StartedAt.Time) < time.Minute || slices.ContainsFunc(v1.AnalysisOf(owner).Checks, func(c v1.AnalysisCheck) bool { return c.Prometheus.Query != "well" })) {
				panic(violation(owner.GetName() + " passed its analysis without a minute of good answers"))
			}
		}
	}
}
