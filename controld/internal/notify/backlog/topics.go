package backlog

import (
	"path"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// alarms are the Events that need an operator, and that no wait stands for. To
// have a new one reach Trouble, list it here. It may involve any object, or the cluster.
var alarms = []reason.Reason{
	reason.RolledBack, reason.FailedStart, reason.UpgradeFailed, reason.NotificationsDropped,
	reason.DrainWaived, reason.CutOff, reason.SecondAgent, reason.SecondEnrolment,
	reason.StrayInstance, reason.PlacementGroupKept, reason.AgentAhead, reason.ServersTooOld, reason.Restored, reason.Recovered, reason.BackupFailed, reason.BackupOverdue, reason.BackupIncomplete,
}

// clusterAlarms count only if they involve the cluster, since a fleet has a wait for them.
var clusterAlarms = []reason.Reason{reason.PlannerFailed}

// allClear gives, for an Event that ends an alarm, the alarm's reason.
var allClear = map[reason.Reason]reason.Reason{reason.BackupsResumed: reason.BackupFailed, reason.BackupCaughtUp: reason.BackupOverdue}

var milestones = []reason.Reason{reason.RolloutStarted, reason.CanaryPaused, reason.AnalysisPassed, reason.RolloutComplete, reason.RolledBack}

// stops are waits too, so a notifier that has Trouble hears of them there.
var stops = []reason.Reason{reason.UpdateFailed, reason.MachineFailed, reason.CreatesStopped, reason.ProgressDeadlineExceeded, reason.AnalysisFailed}

var resizes = []reason.Reason{reason.ScaledOut, reason.ScaledIn, reason.SpillOver, reason.SpillEnded, reason.FellBack}

var everyTopic = []v1.Topic{v1.TopicTrouble, v1.TopicRollouts, v1.TopicScaling}

func isFleet(ref v1.Ref) bool {
	resource, _ := v1.FindResource(ref.Kind)
	return resource.Owner
}

// classify returns the type and reason under which an Event is sent to a notifier with these topics, if it is.
func classify(e *v1.Event, topics []v1.Topic) (v1.NotificationType, reason.Reason, bool) {
	why, trouble := reason.Reason(e.Reason), slices.Contains(topics, v1.TopicTrouble)
	switch {
	case trouble && (slices.Contains(alarms, why) || slices.Contains(clusterAlarms, why) && !isFleet(e.InvolvedObject)):
		return v1.NotifyTrouble, why, true
	case trouble && allClear[why] != "":
		return v1.NotifyTroubleEnded, allClear[why], true
	case slices.Contains(milestones, why) || !trouble && slices.Contains(stops, why):
		return v1.NotifyRollout, why, slices.Contains(topics, v1.TopicRollouts) && isFleet(e.InvolvedObject)
	}
	return v1.NotifyScaling, why, slices.Contains(topics, v1.TopicScaling) && slices.Contains(resizes, why) &&
		(e.Type == v1.EventWarning || isFleet(e.InvolvedObject)) // SpillOver is also why a machine is removed.
}

// follows reports whether a notifier asks for a fleet's news. The cluster's own has
// no fleet, and may name any machine, so it goes only to one that asks for all.
func follows(spec *v1.NotifierSpec, fleet v1.Ref) bool {
	return len(spec.Fleets) == 0 || slices.ContainsFunc(spec.Fleets, func(pattern string) bool {
		matches, _ := path.Match(pattern, fleet.Name) // Validation refuses a bad pattern.
		return matches
	})
}
