// Package secretkeys lists the values of Secrets that the servers themselves read for an object.
package secretkeys

import (
	"iter"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// OfQueries yields the token of each of an owner's Prometheus queries, after the field that names it.
func OfQueries(o v1.Owner) iter.Seq2[*field.Path, v1.SecretKey] {
	return func(yield func(*field.Path, v1.SecretKey) bool) {
		offer := func(list *field.Path, i int, q v1.PrometheusQuery) bool {
			return q.Secret == nil || yield(list.Index(i).Child("prometheus", "secret"), *q.Secret)
		}
		if a := v1.AutoscaleOf(o); a != nil {
			for i, m := range a.Metrics {
				if m.Prometheus != nil && !offer(field.NewPath("spec", "autoscale", "metrics"), i, m.Prometheus.PrometheusQuery) {
					return
				}
			}
		}
		if a := v1.AnalysisOf(o); a != nil {
			for i, c := range a.Checks {
				if !offer(field.NewPath("spec", "strategy", "analysis", "checks"), i, c.Prometheus) {
					return
				}
			}
		}
	}
}

// OfNotifier lists a notifier's URL and, if it has one, its signing key.
func OfNotifier(n *v1.Notifier) []v1.SecretKey {
	if n.Spec.SigningKey == nil {
		return []v1.SecretKey{n.Spec.URL.Secret}
	}
	return []v1.SecretKey{n.Spec.URL.Secret, n.Spec.SigningKey.Secret}
}
