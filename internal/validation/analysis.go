package validation

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/canaryquery"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (r *Report) analysis(strategy *field.Path, s *v1.Strategy) {
	a, at := s.Analysis, strategy.Child("analysis")
	if a == nil {
		return
	}
	if s.Canary == 0 {
		r.Required(strategy.Child("canary"), "analysis needs a canary; say how many machines that is, such as canary: 1")
	}
	r.Positive(at.Child("for"), a.For)
	if len(a.Checks) == 0 {
		r.Required(at.Child("checks"), "give a check: a name, a prometheus query, and a min or a max")
	}
	named := map[string]bool{}
	for i, c := range AtMost(r, at.Child("checks"), a.Checks, maxMetrics) {
		at := at.Child("checks").Index(i)
		r.Name(at.Child("name"), c.Name, MaxName)
		r.unique(at.Child("name"), "check", c.Name, named)
		r.prometheus(at.Child("prometheus"), c.Prometheus)
		if _, err := canaryquery.Expand(c.Prometheus.Query, nil, nil); err != nil {
			r.Invalid(at.Child("prometheus", "query"), "%s", err)
		}
		if c.Min == nil && c.Max == nil {
			r.Required(at.Child("max"), "give a max, a min or both; without a limit the check could never fail")
		} else if c.Min != nil && c.Max != nil && *c.Min > *c.Max {
			r.Invalid(at.Child("min"), "is above max (%v), so the check could never pass", *c.Max)
		}
	}
}
