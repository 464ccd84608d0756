package placement

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// Seat puts a new instance in the group that its machine was given. The seat
// comes and goes with the instance, so only the create needs anything.
var Seat = plan.Attachment{Prepare: prepare}

func prepare(p *plan.Step, spec *cloud.CreateSpec) bool {
	if !revision.IsSet(lifecycle.Provider(p.M).AntiAffinity) {
		return true
	}
	group := state.Groups.Get(p.State, p.M.Status.Instance.PlacementGroup)
	if group == nil {
		p.Wait(reason.PlacementGroup, "the machine has no placement group yet", "Skein has made one with room")
		return false
	}
	spec.GroupID = group.ID
	return true
}
