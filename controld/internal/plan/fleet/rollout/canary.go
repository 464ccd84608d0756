package rollout

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/analysis"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// holdCanary limits the current revision to its canary, and pauses once that is
// in place, until an operator or an analysis lets it go on.
func (c *Course) holdCanary(r *roster.Roster) {
	if c.Status.CanaryPassed {
		return
	}
	// A failure stands whatever becomes of the canary. A running analysis ends with it.
	before := analysis.Standing(r.Owner, c.Status.Analysis)
	if c.Status.Analysis = before; !failedAnalysis(c.Status) {
		c.Status.Analysis = nil
	}
	size := int(r.Strategy.Canary)
	if size == 0 || size >= r.Replicas || r.History.Current().Completed || !r.Members.Any((*roster.Member).AwaitsRollout) {
		return
	}
	c.Canary = size
	was := reason.CanaryPaused.Is(lifecycle.Condition(r.Status.Conditions, v1.ConditionPaused).Reason)
	canary := r.Members.Filter(func(m *roster.Member) bool { // A reboot ends an analysis, but not the wait for an operator.
		return m.AvailableAndCurrent() || was && r.Strategy.Analysis == nil && m.UpToDate() && m.Returning()
	})
	if failedAnalysis(c.Status) || len(canary) < size || !was && r.Members.Count((*roster.Member).Counted) > r.Replicas {
		return
	}
	pause := fmt.Sprintf("the canary of %s runs revision %d", reason.Count(size, "machine"), r.Status.Revision)
	if !was {
		c.Note(r.Owner, reason.CanaryPaused, "%s", pause)
	}
	if names := secretsOnlyOnCanary(r); len(names) > 0 {
		pause += ", and only it has the new value of " + reason.Names(names)
	}
	if r.Strategy.Analysis == nil {
		c.Wait(reason.CanaryPaused, pause, "you run "+resume(r)+" or `skein rollout undo "+r.Ref.String()+"`")
	} else if c.analyse(r, before, canary); c.Status.Analysis.Verdict != v1.VerdictRunning {
		return
	}
	c.Paused, c.Pause = reason.CanaryPaused, pause
}

// secretsOnlyOnCanary leaves out those that began to roll before the canary did.
func secretsOnlyOnCanary(r *roster.Roster) []string {
	furthest := r.History.Converged
	for _, m := range r.Members {
		if m.Counted() && !m.HasTemplate() {
			furthest = max(furthest, m.Status.Revision.Converge)
		}
	}
	return revision.SecretsOf(revision.Outdated(r.History, furthest))
}

func (c *Course) analyse(r *roster.Roster, before *v1.AnalysisStatus, canary roster.Members) {
	if r.Assumed {
		c.Status.Analysis, c.Status.CanaryPassed, c.Canary = &v1.AnalysisStatus{Verdict: v1.VerdictPassed}, true, 0
		return
	}
	names := each.Map(canary, func(m *roster.Member) string { return m.Name })
	slices.Sort(names)
	j := analysis.Judge(r.World, r.Owner, before, names)
	c.Add(j.Notes)
	if c.Status.Analysis = j.Status; j.Status.Verdict == v1.VerdictPassed {
		c.Status.CanaryPassed, c.Canary = true, 0
	}
}

func failedAnalysis(s *v1.RolloutStatus) bool {
	return s.Analysis != nil && s.Analysis.Verdict == v1.VerdictFailed
}
