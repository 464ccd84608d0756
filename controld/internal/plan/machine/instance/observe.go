package instance

import (
	"cmp"
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Observe brings the record up to what Linode last said.
func Observe(p *plan.Step) {
	s, found := &p.M.Status.Instance, p.Seen.Instance
	if found != nil && s.ID == 0 {
		s.ID, s.FoundAt = found.ID, plan.Stamp(p.Now)
		p.M.Status.ProviderID = fmt.Sprintf("linode://%d", s.ID)
		p.Note(p.M, reason.Created, "instance %d (%s) exists in %s", s.ID, s.Label, found.Region)
		if v := lifecycle.Provider(p.M); found.Type != v.Type && found.Type != "" {
			p.Warn(p.M, reason.FellBack, "%s is sold out in %s, so it is a %s", v.Type, found.Region, found.Type)
		}
	}
	if found != nil && !s.Gone {
		s.State, s.PublicIPv4, s.PrivateIP, s.IPv6 = found.Status, found.PublicIPv4, found.PrivateIP, found.IPv6
		// An agent that speaks is newer news than the create's own answer, and
		// saves asking Linode about every booting instance.
		if (s.State == "provisioning" || s.State == "booting") && p.Seen.HeardAt.After(p.Seen.InstanceAt) {
			s.State = "running"
		}
		if s.Type = found.Type; s.Type == lifecycle.Provider(p.M).Type {
			s.Type = ""
		}
		s.Untagged = !cloud.HasTag(found.Tags, p.Cluster.Tag())
		s.Claiming = s.Claiming && s.Untagged
	}
	if p.Seen.Gone && !s.Gone {
		s.Gone, s.State = true, "gone"
	}
	switch {
	case s.Gone:
		p.Set(v1.ConditionInstanceRunning, false, "Gone", "Linode answered 404 for the instance")
	case s.State == "running":
		p.Set(v1.ConditionInstanceRunning, true, "Running", "")
	case s.ID != 0:
		p.Set(v1.ConditionInstanceRunning, false, "NotRunning", "the instance is "+s.State)
	default:
		if err := cmp.Or(p.Seen.Err, p.Refusals[p.M.Labels[v1.LabelSet]].Err); err != nil {
			p.Set(v1.ConditionInstanceRunning, false, reason.Reason(err.Fault), err.Reason)
		} else {
			p.Set(v1.ConditionInstanceRunning, false, "NotCreated", "")
		}
	}
}

// ConfirmAbsence asks about an instance that a listing left out. Pages can
// shift under a listing, so only the answer to this counts.
func ConfirmAbsence(p *plan.Step) {
	if p.Seen.Unlisted && !p.M.Status.Instance.Gone {
		Look(p)
	}
}
