package health

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestTheBrake(t *testing.T) {
	for name, c := range map[string]struct {
		// machines has a letter for each: ready, ill, silent, cut off by a failed revision, or being deleted.
		machines, limit string
		// These count the agents of other fleets.
		others, othersSilent int
		want                 string
	}{
		"within the limit":             {"rrrii", "40%", 0, 0, ""},
		"over it":                      {"rriis", "40%", 0, 0, "3 of 5 machines are unhealthy"},
		"one is always allowed":        {"ri", "10%", 0, 0, ""},
		"explained silence":            {"rrcccsdd", "40%", 0, 0, ""},
		"the cluster is silent":        {"rrrrs", "40%", 5, 4, "5 of the cluster's 10 agents are silent"},
		"but not so much":              {"rrrrs", "40%", 5, 3, ""},
		"and this fleet is well":       {"rrrrr", "40%", 5, 5, ""},
		"a number scales to a cluster": {"rrrrs", "1", 15, 3, ""},
		"and no further":               {"rrrrs", "1", 15, 4, "5 of the cluster's 20 agents are silent"},
	} {
		r := &roster.Roster{World: &plan.World{}, Owner: &v1.MachineSet{}, Spec: &v1.MachineSetSpec{Health: v1.Health{MaxUnhealthy: new(intstr.Parse(c.limit))}}}
		r.Enrolled, r.Silent = c.others, c.othersSilent
		for _, letter := range c.machines {
			m := &v1.Machine{Status: v1.MachineStatus{StartedAt: new(metav1.MicroTime), Agent: &v1.AgentStatus{}, CutOff: letter == 'c'}}
			if letter == 'r' {
				m.Status.ReadySince = m.Status.StartedAt
			} else if letter != 'i' {
				m.Status.Conditions = []metav1.Condition{{Type: v1.ConditionAgentConnected, Reason: string(reason.Silent)}}
			}
			if letter == 'd' {
				m.Status.Removal = &v1.Removal{CommittedAt: m.Status.StartedAt}
			}
			r.Count(m, 1)
			r.Members = append(r.Members, &roster.Member{Machine: m})
		}
		if b := BrakeOf(r); !strings.HasPrefix(b.Why, c.want) || b.MayReplace != (c.want == "") {
			t.Errorf("%s: got %q", name, b.Why)
		}
	}
}

func TestAVerdictSaysWhatItStillNeeds(t *testing.T) {
	now := time.Unix(10000, 0)
	for want, edit := range map[string]func(*plan.World, *plan.Seen, *v1.Machine){
		"":                           func(*plan.World, *plan.Seen, *v1.Machine) {},
		"replaceAfter ends":          func(_ *plan.World, s *plan.Seen, _ *v1.Machine) { s.NotReadySince = now.Add(-time.Minute + 1) },
		"yet to hear from its agent": func(_ *plan.World, s *plan.Seen, _ *v1.Machine) { s.Report = nil },
		"yet to confirm":             func(w *plan.World, _ *plan.Seen, _ *v1.Machine) { w.MaintenanceAt = now.Add(-2 * time.Minute) },
		"to confirm its status":      func(_ *plan.World, s *plan.Seen, _ *v1.Machine) { s.InstanceAt = now.Add(-2 * time.Minute) },
		"the instance in maintenance": func(w *plan.World, s *plan.Seen, _ *v1.Machine) {
			w.Maintenance, s.LinodeWorkAt = map[int]bool{0: true}, now
		},
		"the instance migrating": func(_ *plan.World, s *plan.Seen, m *v1.Machine) {
			m.Status.Instance.State, s.LinodeWorkAt = "migrating", now
		},
	} {
		seen, m := &plan.Seen{Report: &agentproto.Report{}, InstanceAt: now, NotReadySince: now.Add(-time.Minute)}, &v1.Machine{}
		w := &plan.World{Now: now, MaintenanceAt: now, Seen: map[string]*plan.Seen{"": seen}}
		m.Status.Instance.State = "running"
		edit(w, seen, m)
		if v := Judge(w, m, &v1.MachineSet{Spec: v1.MachineSetSpec{Health: v1.Health{ReplaceAfter: v1.Duration(time.Minute)}}}); v.Replace != (want == "") || !strings.Contains(v.Until(), want) {
			t.Errorf("want %q, got %+v", want, v)
		}
	}
}
