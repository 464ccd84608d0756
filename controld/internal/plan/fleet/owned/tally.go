package owned

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Tally fills in the counts, and the conditions that follow from them.
func Tally(s *v1.OwnerStatus, members roster.Members, replicas, floor int, now time.Time, mayBeReady bool) {
	s.Replicas = int32(len(members))
	s.ReadyReplicas, s.AvailableReplicas, s.UpToDateReplicas, s.DeletingReplicas, s.DriftedReplicas = 0, 0, 0, 0, 0
	for _, m := range members {
		if m.Status.Removal != nil {
			s.DeletingReplicas++
			continue
		}
		if m.Status.ReadySince != nil {
			s.ReadyReplicas++
		}
		if m.Available {
			s.AvailableReplicas++
		}
		if m.UpToDate() {
			s.UpToDateReplicas++
		}
		if m.Spec.Config != nil {
			if why := lifecycle.Condition(m.Status.Conditions, v1.ConditionConfigInSync).Reason; why == string(reason.Drifted) || why == string(reason.DriftCheckFailed) {
				s.DriftedReplicas++
			}
		}
	}
	want := int32(replicas)
	if mayBeReady && s.Replicas == want && s.AvailableReplicas == want && s.UpToDateReplicas == want {
		s.Conditions = reason.SetCondition(s.Conditions, now, v1.ConditionReady, true, "Ready", "")
	} else {
		s.Conditions = reason.SetCondition(s.Conditions, now, v1.ConditionReady, false, "NotReady",
			fmt.Sprintf("%d wanted: %d exist, %d up to date, %d available, %d being deleted", want, s.Replicas, s.UpToDateReplicas, s.AvailableReplicas, s.DeletingReplicas))
	}
	if int(s.AvailableReplicas) >= floor {
		s.Conditions = reason.SetCondition(s.Conditions, now, v1.ConditionAvailable, true, "Available", "")
	} else {
		s.Conditions = reason.SetCondition(s.Conditions, now, v1.ConditionAvailable, false, "TooFewAvailable", fmt.Sprintf("%d available, %d needed", s.AvailableReplicas, floor))
	}
}
