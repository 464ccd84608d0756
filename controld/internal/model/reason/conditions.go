package reason

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetCondition returns the list with one condition set. It copies the list
// only if that changes it, since stored lists are shared.
func SetCondition(list []metav1.Condition, now time.Time, kind string, holds bool, reason, message string) []metav1.Condition {
	c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now)}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	i := slices.IndexFunc(list, func(old metav1.Condition) bool { return old.Type == kind })
	if i < 0 {
		return append(slices.Clip(list), c)
	}
	if list[i].Status == c.Status {
		if list[i].Reason == reason && list[i].Message == message {
			return list
		}
		c.LastTransitionTime = list[i].LastTransitionTime
	}
	list = slices.Clone(list)
	list[i] = c
	return list
}
