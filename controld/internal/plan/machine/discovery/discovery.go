// Package discovery decides what discovery needs of a machine: as a member, its
// VPC address and notice of its drain; as a watcher, the state of its files.
package discovery

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// notice covers a list's way to its watchers, and their wait before onChange.
const notice = 3 * time.Second

// Membership keeps a machine's place in its fleet's list right.
var Membership = plan.Attachment{Attach: attach, Detach: detach}

// none is what the leader remembers of an instance that has shown no VPC address.
const none = "none"

// attach learns the VPC address, which no listing of instances gives. It asks while
// the instance boots, so that the lists have the machine by the time that it joins.
func attach(p *plan.Step) {
	s, vpc := &p.M.Status.Instance, lifecycle.Provider(p.M).VPC
	// An adopted instance may be in a VPC that its fleet does not name, or in none.
	mayLack := s.Adopted || s.State != "running"
	switch known := p.Seen.VPCAddress; {
	case vpc == nil && !s.Adopted || s.VPCAddress != "" || s.ID == 0 || s.Gone, known == none && mayLack:
		return
	case known != "" && known != none:
		s.VPCAddress = known
		return
	}
	call := cloud.Call{Op: cloud.OpVPCAddress}
	if !s.Adopted {
		call.Backend.SubnetID = vpc.SubnetID
	}
	p.Ask(plan.Request{Call: call, Answered: func(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
		if mayLack && (a.Is(cloud.Invalid) || a.Is(cloud.NotFound)) {
			a.VPCAddress, a.Err = none, nil
		}
		w.Settle(a, "asking for the instance's VPC address")
		w.Seen[a.For.Name].VPCAddress = a.VPCAddress
		return plan.Next{}
	}})
}

// detach gives watchers time to drop a machine before its drain steps stop its service.
func detach(p *plan.Step) bool {
	s := &p.M.Status
	end := lifecycle.Condition(s.Conditions, v1.ConditionReady).LastTransitionTime.Add(notice)
	if s.StartedAt == nil || s.Instance.Gone || !p.Now.Before(end) || members.Watcher(p.State, p.Owner.GetName()) == nil {
		return true
	}
	p.WakeBy(end)
	p.Wait(reason.TellingWatchers, "the machines that have it in a discovery file are being told that it is not ready", reason.Clock(end))
	return false
}

// Observe says whether a watcher's files are up to date. The condition's time says since when they are not.
func Observe(p *plan.Step) {
	s, report := &p.M.Status, p.Seen.Report
	is := func(c metav1.Condition) bool { return c.Type == v1.ConditionDiscovery }
	switch {
	case len(p.M.Spec.Discovery) == 0:
		if slices.ContainsFunc(s.Conditions, is) {
			s.Conditions = slices.DeleteFunc(slices.Clone(s.Conditions), is)
		}
	case s.Removal != nil:
	case lifecycle.Silent(p.M):
		p.Set(v1.ConditionDiscovery, false, reason.Silent, "the agent is silent, and keeps the lists that it had")
	case report == nil && s.Agent != nil: // A new leader keeps the last one's verdict until it hears the agent.
	case report == nil || report.Discovery == nil || !report.Discovery.Written && report.Discovery.Message == "":
		p.Set(v1.ConditionDiscovery, false, reason.Starting, "the discovery files have yet to be written")
	case report.Discovery.Absent:
		p.Set(v1.ConditionDiscovery, false, reason.FleetAbsent, report.Discovery.Message)
		p.Trouble(reason.FleetAbsent, report.Discovery.Message, "exactly one fleet has that name, or you correct discovery")
	case report.Discovery.Message != "":
		p.Set(v1.ConditionDiscovery, report.Discovery.OnChange && report.Discovery.Written, reason.DiscoveryFailing, report.Discovery.Message)
		p.Trouble(reason.DiscoveryFailing, report.Discovery.Message, "you correct that; the agent keeps trying")
	case members.AwaitsVPCAddress(p.M) && !s.Instance.Adopted && s.StartedAt == nil: // Its first run may look for it in a list.
		p.Set(v1.ConditionDiscovery, false, reason.Starting, "its VPC address is not known yet")
	default:
		p.Set(v1.ConditionDiscovery, true, "InSync", "")
	}
}
