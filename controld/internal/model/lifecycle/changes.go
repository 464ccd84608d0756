package lifecycle

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// MarkForRemoval returns a copy of m that is chosen for removal. The choice is made once
// and never revisited, though force and release can be added to it.
func MarkForRemoval(m *v1.Machine, removal v1.Removal, now time.Time) *v1.Machine {
	m = new(*m)
	if old := m.Status.Removal; old != nil {
		removal.Reason, removal.CommittedAt = old.Reason, old.CommittedAt
		removal.Force = removal.Force || old.Force
		removal.Release = (removal.Release || old.Release) && old.CommittedAt == nil
	} else {
		m.DeletionTimestamp = new(metav1.NewTime(now))
		// An earlier drain does not count: the machine may have rebooted since.
		m.Status.Drain, m.Status.ResumeID = LastDrain(m), ""
	}
	m.Status.Removal = &removal
	return m
}

// LastDrain is the one that comes before a machine's delete.
func LastDrain(m *v1.Machine) *v1.DrainStatus {
	return &v1.DrainStatus{ID: "delete-" + string(m.UID[:8])}
}

// Convergence says what `skein converge` has a machine do.
func Convergence(m *v1.Machine) string {
	if m.Spec.Config == nil {
		return "restart its application"
	}
	return "apply its bundle again"
}

// Run numbers a config run that one machine makes by itself.
type Run struct {
	number int64
	// shared numbers it by Converge, which brings the fleet's newest Secrets too. An earlier level has no other count.
	shared bool
}

// NextRun returns a Run that differs from every earlier one.
func NextRun(version uint64, at int) Run { return Run{int64(version), at < level.Third} }

// Rerun returns a copy of m that is ordered to apply what it has again, which uses up any order for that.
func Rerun(m *v1.Machine, run Run, catchUp bool, now time.Time) *v1.Machine {
	if run.shared {
		return BeginUpdate(m, run.number, catchUp, now)
	}
	m = BeginUpdate(m, m.Status.Revision.Converge, catchUp, now)
	m.Status.Revision.Rerun, m.Status.Converge = run.number, nil
	return m
}

// BeginUpdate returns a copy of m that is ordered to converge on its spec.
func BeginUpdate(m *v1.Machine, converge int64, catchUp bool, now time.Time) *v1.Machine {
	m = new(*m)
	m.Generation++
	s := &m.Status
	s.Revision.Converge, s.BrokenAt = converge, nil
	if s.StartedAt != nil {
		remount := s.Update != nil && s.Update.Remount // A volume may be on its way off the machine.
		s.Update = &v1.UpdateStatus{Since: metav1.NewMicroTime(now), DrainFirst: remount || m.Spec.DrainsFirst(), Remount: remount, CatchUp: catchUp}
	} else if s.Agent != nil {
		s.Agent = new(*s.Agent)
		s.Agent.Converged = false
	}
	return m
}
