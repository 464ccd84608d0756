package command

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// choreGoal is reached when no machine of the target has the chore ordered or under way, and each that was rebooted serves.
type choreGoal struct {
	chore         v1.Chore
	target, fleet v1.Ref
	cancelling    bool
	// before has, for each machine that was seen waiting, what its turn will change.
	before map[string]string
	// backAt is when each rebooted machine was first seen to be back, and not to serve.
	backAt  map[string]time.Time
	left    int
	dropped []string
}

func (g *choreGoal) hint() string { return "skein describe " + g.target.String() }

func (g *choreGoal) sources() map[string]client.Selector {
	return map[string]client.Selector{g.fleet.Kind: byName(g.fleet.Name), v1.KindMachine: {Labels: kinds.Of(g.fleet.Kind).Label + "=" + g.fleet.Name}}
}

func (g *choreGoal) mark(m *v1.Machine) string {
	if g.chore == v1.ChoreUpgrade {
		return m.Status.Agent.Version
	}
	return fmt.Sprint(m.Status.Upkeep.RebootedAt)
}

func (g *choreGoal) reached(seen mirror) (bool, error) {
	othersLeft, standIn := false, false
	g.left, g.dropped = 0, nil
	for _, o := range slices.SortedFunc(maps.Values(seen), v1.ListOrder) {
		m, ok := o.(*v1.Machine)
		if !ok {
			continue
		}
		standIn = standIn || m.Annotations["skein.dev/borrowed"] != ""
		pending := m.Status.Upkeep.Pending(g.chore)
		before, known := g.before[m.Name]
		switch ours := v1.RefOf(m) == g.target || m.Labels[kinds.Of(g.target.Kind).Label] == g.target.Name; {
		case !ours:
			othersLeft = othersLeft || pending
		case pending:
			if i := slices.IndexFunc(m.Status.Waiting, func(w v1.Wait) bool { return w.Reason == "RebootOverdue" }); i >= 0 && !g.cancelling {
				return false, fmt.Errorf("%s: %s", v1.RefOf(m), note(m.Status.Waiting[i], time.Now()).Text)
			}
			if g.left++; !known && (m.Status.Upkeep.Turn == nil || m.Status.Upkeep.Turn.Chore != g.chore) {
				g.before[m.Name] = g.mark(m)
			} else if !known {
				g.before[m.Name] = "begun"
			}
		case known && before == g.mark(m) && m.Status.Removal == nil && !m.Status.Instance.Gone:
			g.dropped = append(g.dropped, m.Name)
		case g.chore == v1.ChoreReboot && !g.cancelling && (known || v1.RefOf(m) == g.target) && !m.Spec.Standby && !serves(m):
			if err := g.awaitService(m, seen[g.fleet]); err != nil {
				return false, err
			}
		}
	}
	if g.target.Kind == v1.KindMachine && seen[g.target] == nil && g.chore == v1.ChoreReboot && !g.cancelling {
		return false, fmt.Errorf("%s was deleted before it served again\nSee: skein events --for %[1]s", g.target)
	}
	slices.Sort(g.dropped)
	return g.left == 0 && (!standIn || othersLeft || g.chore != v1.ChoreReboot), nil
}

func serves(m *v1.Machine) bool {
	return m.Status.ReadySince != nil && !slices.ContainsFunc(m.Status.Nodes, func(n v1.NodeStatus) bool { return n.Mode != "accept" })
}

// awaitService counts a machine that was unhealthy before its reboot, whose turn ends as soon as it is back. It has the time that healing gives.
func (g *choreGoal) awaitService(m *v1.Machine, fleet v1.Object) error {
	if g.backAt[m.Name].IsZero() {
		g.backAt[m.Name] = time.Now()
	}
	owner, exists := fleet.(v1.Owner)
	switch ref := v1.RefOf(m); {
	case m.Status.Removal != nil && ref != g.target: // Another takes its place.
		return nil
	case m.Status.Removal != nil || !exists:
		return fmt.Errorf("%s is being removed, so it will not serve again\nSee: skein describe %[1]s", ref)
	case time.Since(g.backAt[m.Name]) > owner.SetSpec().Health.ReplaceAfter.Std():
		why := cmp.Or(meta.FindStatusCondition(m.Status.Conditions, v1.ConditionReady), &metav1.Condition{}).Message
		return fmt.Errorf("%s has rebooted, but has not served within replaceAfter (%s): %s\nSee: skein describe %[1]s", ref, owner.SetSpec().Health.ReplaceAfter, why)
	}
	g.left++
	return nil
}

func (g *choreGoal) tasks(seen mirror, now time.Time) []terminal.Task {
	task := terminal.Task{Name: g.target.String(), Total: max(len(g.before), g.left), Done: max(0, len(g.before)-g.left), Summary: view.Count(g.left, "machine") + " left"}
	if fleet := seen[g.fleet]; fleet != nil {
		task.Notes = notes(fleet, now)
	}
	return []terminal.Task{task}
}
