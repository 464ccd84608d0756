package backlog

import (
	"path"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var milestones = []reason.Reason{reason.RolloutStarted, reason.ReleaseSucceeded, reason.CanaryPaused, reason.AnalysisPassed, reason.RolloutComplete}

var resizes = []reason.Reason{reason.ScaledOut, reason.ScaledIn, reason.SpillOver, reason.SpillEnded, reason.FellBack}

var everyTopic = []v1.Topic{v1.TopicTrouble, v1.TopicRollouts, v1.TopicScaling}

func isFleet(ref v1.Ref) bool {
	resource, _ := v1.FindResource(ref.Kind)
	return resource.Owner
}

// fleetIn is empty unless ref names a fleet.
func fleetIn(ref v1.Ref) v1.Ref {
	if isFleet(ref) {
		return ref
	}
	return v1.Ref{}
}

// classify returns the type under which an Event is sent to a notifier with these topics, if it is.
func classify(e *v1.Event, topics []v1.Topic) (v1.NotificationType, bool) {
	why, rule := reason.Reason(e.Reason), trouble.RuleOf(e.Reason)
	troubles := slices.Contains(topics, v1.TopicTrouble)
	switch {
	case troubles && (rule.Pace == trouble.Once || rule.Pace == trouble.Decided):
		return v1.NotifyTrouble, true
	case slices.Contains(milestones, why) || rule.Stops && !troubles:
		return v1.NotifyRollout, slices.Contains(topics, v1.TopicRollouts) && isFleet(e.InvolvedObject)
	}
	return v1.NotifyScaling, slices.Contains(topics, v1.TopicScaling) && slices.Contains(resizes, why) &&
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
