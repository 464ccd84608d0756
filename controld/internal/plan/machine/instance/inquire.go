package instance

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Inquire asks about a machine's instance for another subject, which is planned again at the answer.
func Inquire(w *plan.World, m *v1.Machine, asker plan.Subject) plan.Next {
	uid, machine := string(m.UID), plan.MachineSubject(m)
	answered := func(_ *state.Draft, w *plan.World, a plan.Answer) plan.Next {
		switch seen := w.Seen[uid]; {
		case seen == nil:
		case a.Err == nil:
			seen.Inquiry = plan.Trouble{}
			seen.Saw(a.Instance, a.AskedAt, w.Now)
		default:
			// Whether a 404 means gone is for the machine's own planner to find out.
			seen.Inquiry, seen.Unlisted = w.Failed(seen.Inquiry, a.Err), seen.Unlisted || a.Is(cloud.NotFound)
		}
		return plan.Next{Wake: []plan.Subject{machine, asker}}
	}
	return w.Retry(w.SeenOf(m).Inquiry, plan.Request{
		Call: cloud.Call{Op: cloud.OpGet, InstanceID: m.Status.Instance.ID}, For: plan.Subject{Kind: "inquiry", Name: uid}, Answered: answered,
	})
}
