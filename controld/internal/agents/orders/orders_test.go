package orders

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestWhatAnAgentIsTold(t *testing.T) {
	ordered := &v1.DrainStatus{ID: "d", OrderedAt: new(metav1.NowMicro())}
	for want, edits := range map[string][]func(*v1.Machine){
		"run": {
			func(*v1.Machine) {},
			func(m *v1.Machine) { m.Status.Drain = &v1.DrainStatus{ID: "d"} },
			func(m *v1.Machine) { m.Status.Update = &v1.UpdateStatus{DrainFirst: true, Applied: true} },
		},
		"hold": {
			func(m *v1.Machine) { m.Status.Instance.ID = 0 },
			func(m *v1.Machine) { m.Status.Failure = &v1.Failure{} },
			func(m *v1.Machine) { m.Spec.Standby = true },
			func(m *v1.Machine) { m.Status.Update = &v1.UpdateStatus{DrainFirst: true} },
			func(m *v1.Machine) { m.Status.Removal, m.Status.Drain = &v1.Removal{Release: true}, ordered },
		},
		"hold drain": {
			func(m *v1.Machine) { m.Status.Removal, m.Status.Drain = &v1.Removal{}, ordered },
			func(m *v1.Machine) { m.Status.Update, m.Status.Drain = &v1.UpdateStatus{DrainFirst: true}, ordered },
		},
		"run resume":  {func(m *v1.Machine) { m.Status.ResumeID = "d" }},
		"run dry-run": {func(m *v1.Machine) { m.Name = "asked" }},
	} {
		for i, edit := range edits {
			store, m := state.NewStore(), &v1.Machine{}
			d := store.Draft()
			state.Clusters.Put(d, &state.Cluster{})
			state.Runs.Put(d, &v1.ConfigRun{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: v1.ConfigRunSpec{Bundle: &v1.BundleSpec{}}, Status: v1.ConfigRunStatus{Pending: []string{"asked"}}})
			if err := store.Apply(1, d.Entry()); err != nil {
				t.Fatal(err)
			}
			m.Labels = map[string]string{v1.LabelSet: "web"}
			m.Status.Instance.ID, m.Spec.Config = 1, &v1.Config{Resolved: &v1.BundleSpec{}}
			edit(m)
			o := For(store.View(), m)
			got := map[bool]string{false: "run", true: "hold"}[o.Config.Hold] + map[bool]string{true: " drain"}[o.Drain != nil] +
				map[bool]string{true: " resume"}[o.Resume != nil] + map[bool]string{true: " dry-run"}[len(o.DryRuns) > 0]
			if got != want {
				t.Errorf("case %d of %q: got %q", i, want, got)
			}
		}
	}
}

func TestEachCommandIsAGaugeOfItsOwn(t *testing.T) {
	first, second := Gauge(v1.Metric{Exec: &v1.ExecMetric{Command: []string{"a"}}}), Gauge(v1.Metric{Exec: &v1.ExecMetric{Command: []string{"b"}}})
	if !slices.Equal(first.Exec, []string{"a"}) || first.ID == second.ID || first.CPU || first.Memory {
		t.Errorf("got %+v and %+v", first, second)
	}
}
