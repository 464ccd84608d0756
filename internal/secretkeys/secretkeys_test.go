package secretkeys

import (
	"slices"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestEachTokenComesWithItsField(t *testing.T) {
	query := func(secret string) v1.PrometheusQuery {
		return v1.PrometheusQuery{Secret: &v1.SecretKey{Name: secret, Key: "token"}}
	}
	var d v1.MachineDeployment
	d.Spec.Autoscale = &v1.Autoscale{Metrics: []v1.Metric{
		{CPU: &v1.Utilisation{}}, {Prometheus: &v1.PrometheusMetric{}}, {Prometheus: &v1.PrometheusMetric{PrometheusQuery: query("load")}},
	}}
	d.Spec.Strategy.Analysis = &v1.Analysis{Checks: []v1.AnalysisCheck{{}, {Prometheus: query("errors")}}}
	var got []string
	for _, owner := range []v1.Owner{&d, &v1.MachineDeployment{}, &v1.MachineSet{}} {
		for at, key := range OfQueries(owner) {
			got = append(got, at.String()+" "+key.Name)
		}
	}
	want := []string{"spec.autoscale.metrics[2].prometheus.secret load", "spec.strategy.analysis.checks[1].prometheus.secret errors"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
