package machine

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/plan"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// observeChecks copies each check's result from the agent's report.
// A new leader keeps the last one's until it hears the agent.
func observeChecks(p *plan.Step) {
	s, report := &p.M.Status, p.Seen.Report
	if lifecycle.Silent(p.M) || s.Instance.Gone || s.Removal != nil || s.Drain != nil {
		s.Checks = nil
		return
	}
	if report == nil {
		return
	}
	var checks []v1.CheckStatus
	for _, result := range report.Checks {
		c := v1.CheckStatus{Name: result.Name, Passing: !result.Failing, Message: result.Message, At: metav1.NewTime(p.Now)}
		same := func(old v1.CheckStatus) bool {
			return old.Name == c.Name && old.Passing == c.Passing && old.Message == c.Message
		}
		if i := slices.IndexFunc(s.Checks, same); i >= 0 {
			c.At = s.Checks[i].At
		}
		checks = append(checks, c)
	}
	s.Checks = checks
}
