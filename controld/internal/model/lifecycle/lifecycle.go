// Package lifecycle says what a machine's record means: active, available,
// pinned. Planners, admission and views all take these words from here.
package lifecycle

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Active reports whether a machine counts toward its fleet's replicas.
func Active(m *v1.Machine) bool {
	return m.Status.Removal == nil && m.Status.Failure == nil && !m.Status.Instance.Gone
}

// Pinned machines are never removed automatically. An adopted one that awaits
// its agent is not ready, but is somebody's working machine.
func Pinned(m *v1.Machine) bool {
	s := &m.Status
	return m.Spec.Protected || m.Spec.Standby || s.Stranded || s.Instance.Untagged || s.Instance.Adopted && s.StartedAt == nil
}

// Provider describes the machine's instance.
func Provider(m *v1.Machine) *v1.Linode { return m.Spec.ProviderSpec.Value }

// Condition returns the condition of a type, or the zero value.
func Condition(conditions []metav1.Condition, kind string) metav1.Condition {
	for i := range conditions {
		if conditions[i].Type == kind {
			return conditions[i]
		}
	}
	return metav1.Condition{}
}

// IsTrue reports whether the condition of a type is True.
func IsTrue(conditions []metav1.Condition, kind string) bool {
	return Condition(conditions, kind).Status == metav1.ConditionTrue
}

// Silent reports whether a machine's agent is on record as unheard.
func Silent(m *v1.Machine) bool {
	return reason.Silent.Is(Condition(m.Status.Conditions, v1.ConditionAgentConnected).Reason)
}

// SecretUnwritten reports whether a machine is on record as unable to write a Secret's file.
func SecretUnwritten(m *v1.Machine) bool {
	return Condition(m.Status.Conditions, v1.ConditionSecretsInSync).Status == metav1.ConditionFalse
}

// AwaitsMending reports whether a machine that a change in place broke can still be given a fix.
func AwaitsMending(m *v1.Machine) bool { return m.Status.BrokenAt != nil && !Silent(m) }

// MendAt returns when such a machine stops waiting for a fix, and returns to what last worked.
func MendAt(m *v1.Machine, health *v1.Health) time.Time {
	return m.Status.BrokenAt.Add(health.ReplaceAfter.Std())
}

// StartDeadline returns when a machine that has an instance must have become Ready.
func StartDeadline(m *v1.Machine, health *v1.Health) time.Time {
	from := m.Status.Instance.FoundAt
	if until := m.Status.WithheldUntil; until != nil && until.After(from.Time) {
		from = until
	}
	return from.Add(health.StartupTimeout.Std())
}

// ReplacementStopped reports whether so many of a fleet's machines look unhealthy that the servers may be the ones at fault.
func ReplacementStopped(owner v1.Owner) bool {
	return IsTrue(owner.OwnerStatus().Conditions, v1.ConditionReplacementStopped)
}

// Ended reports whether an instance is gone or being deleted, so that its silence means nothing.
func Ended(m *v1.Machine) bool {
	s := &m.Status
	return s.Instance.Gone || s.Removal != nil && s.Removal.CommittedAt != nil
}

// Unhealthy reports whether a machine that should be serving is not.
func Unhealthy(m *v1.Machine) bool {
	s := &m.Status
	switch {
	case Ended(m) || s.StartedAt == nil || s.ReadySince != nil || DownForUpkeep(m):
		return false
	case Silent(m):
		return true
	default:
		return s.Removal == nil && s.Drain == nil && s.ResumeID == "" && s.Update == nil
	}
}

// WhyNotReplaced returns why an unhealthy machine is not replaced, however long it lasts.
func WhyNotReplaced(m *v1.Machine, health *v1.Health) string {
	switch {
	case health.Action == v1.HealthReport:
		return "health.action is Report"
	case m.Spec.Protected:
		return "it is protected"
	case m.Spec.Standby:
		return "it is in standby"
	case m.Status.Stranded:
		return "no successor could start in its slot"
	case m.Status.Instance.Untagged:
		return "its instance has lost the cluster's tag"
	}
	return ""
}

// AvailableFrom returns when a machine that serves counts as available. One
// that is between NodeBalancers serves through the old.
func AvailableFrom(m *v1.Machine, spec *v1.MachineSetSpec) (time.Time, bool) {
	s := &m.Status
	draining := s.Removal != nil || m.Spec.Standby || s.Update != nil && s.Update.DrainFirst || DrainedForUpkeep(m)
	if s.ReadySince == nil || draining {
		return time.Time{}, false
	}
	since := s.ReadySince.Time
	if !slices.ContainsFunc(s.Nodes, func(n v1.NodeStatus) bool { return n.Mode == cloud.ModeAccept && Dropped(m, n.NodeBalancer) }) {
		if !InBalancers(m) {
			return time.Time{}, false
		}
		since = ServingSince(m)
	}
	return since.Add(MinReady(spec)), true
}

// MinReady is how long a machine must serve before it is trusted.
func MinReady(spec *v1.MachineSetSpec) time.Duration {
	return time.Duration(spec.MinReadySeconds) * time.Second
}

// ServingSince returns when a Ready machine last became so, or last began to
// get a NodeBalancer's traffic.
func ServingSince(m *v1.Machine) time.Time {
	since := m.Status.ReadySince.Time
	for _, n := range m.Status.Nodes {
		if n.Mode == cloud.ModeAccept && n.Since != nil && n.Since.After(since) {
			since = n.Since.Time
		}
	}
	return since
}

// PortOf names the NodeBalancer port of a template's entry.
func PortOf(nb v1.NodeBalancer) cloud.Balancer {
	return cloud.Balancer{ID: nb.ID, ConfigID: nb.ConfigID}
}

// SameNode reports whether two entries describe one node.
func SameNode(a, b v1.NodeBalancer) bool { return PortOf(a) == PortOf(b) && a.Port == b.Port }

// InBalancers reports whether each NodeBalancer in the spec sends the machine traffic.
func InBalancers(m *v1.Machine) bool {
	return !slices.ContainsFunc(Provider(m).NodeBalancers, func(nb v1.NodeBalancer) bool { return !InBalancer(m, nb) })
}

// InBalancer reports whether one NodeBalancer port does.
func InBalancer(m *v1.Machine, nb v1.NodeBalancer) bool {
	return slices.ContainsFunc(m.Status.Nodes, func(n v1.NodeStatus) bool { return SameNode(n.NodeBalancer, nb) && n.Mode == cloud.ModeAccept })
}

// Phase is where a machine is in its life.
func Phase(m *v1.Machine) v1.Phase {
	s := &m.Status
	drained := s.Drain != nil && (s.Drain.AcknowledgedAt != nil || s.Drain.Waiver != "")
	switch {
	case s.Removal != nil && (drained || s.Removal.Release || s.Instance.ID == 0):
		return v1.PhaseDeleting
	case s.Removal == nil && (s.Failure != nil || s.Instance.Gone):
		return v1.PhaseFailed
	case s.Drain != nil && !drained:
		return v1.PhaseDraining
	case s.Instance.State == "offline" && s.StartedAt != nil && s.ReadySince == nil && !InUpkeep(m):
		return v1.PhaseStopped
	case InStandby(m):
		return v1.PhaseStandby
	case s.StartedAt != nil:
		return v1.PhaseRunning
	case s.Instance.ID == 0:
		return v1.PhasePending
	case s.Agent != nil || s.Instance.State == "running":
		return v1.PhaseJoining
	default:
		return v1.PhaseProvisioning
	}
}

// InStandby reports whether a machine is drained for standby. In a freeze that can differ from what its spec asks for.
func InStandby(m *v1.Machine) bool {
	s := &m.Status
	drained := s.Drain != nil && s.Drain.AcknowledgedAt != nil && s.Removal == nil
	return drained && (m.Spec.Standby || s.Update == nil && s.Upkeep.Turn == nil && s.ResumeID == "")
}

// Dropped reports whether a node is of a NodeBalancer that the spec no longer has.
func Dropped(m *v1.Machine, node v1.NodeBalancer) bool {
	return !slices.ContainsFunc(Provider(m).NodeBalancers, func(nb v1.NodeBalancer) bool { return SameNode(node, nb) })
}

// InOldBalancer reports whether a NodeBalancer that the spec has dropped may still send the machine traffic.
func InOldBalancer(m *v1.Machine) bool {
	return slices.ContainsFunc(m.Status.Nodes, func(n v1.NodeStatus) bool { return n.Mode != cloud.ModeDrain && Dropped(m, n.NodeBalancer) })
}

// AnnotationStandIn marks a machine that stands in while others are drained for their turns.
const AnnotationStandIn = "skein.dev/borrowed"

// StandIn reports whether a machine is a stand-in.
func StandIn(m *v1.Machine) bool { return m.Annotations[AnnotationStandIn] != "" }

// Hooks returns the sorted keys of a machine's annotations that have a hook's prefix.
func Hooks(m *v1.Machine, prefix string) (hooks []string) {
	for key := range m.Annotations {
		if strings.HasPrefix(key, prefix) {
			hooks = append(hooks, key)
		}
	}
	slices.Sort(hooks)
	return hooks
}

// Standing is what a fleet's decisions depend on in a machine's record. Any
// other change only alters the fleet's summary, which can wait.
type Standing struct {
	generation                              int64
	active, pinned, replace, ready, silent  bool
	created, balanced, inTurn, failedUpdate bool
	inOldBalancer, drained                  bool
	readyRevision                           string
	upkeep                                  v1.MachineUpkeep
	ableAgent, unwritten, ordered           bool
}

// StandingOf returns a machine's Standing.
func StandingOf(m *v1.Machine) Standing {
	s := &m.Status
	return Standing{
		m.Generation, Active(m), Pinned(m), s.Replace, s.ReadySince != nil, Silent(m),
		s.Instance.ID != 0, InBalancers(m), s.Update != nil, s.Update != nil && s.Update.Failed,
		InOldBalancer(m), s.Drain != nil, s.ReadyRevision, s.Upkeep, s.Agent != nil && s.Agent.Upkeep, SecretUnwritten(m), s.Converge != nil,
	}
}
