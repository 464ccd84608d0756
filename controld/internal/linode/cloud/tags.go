package cloud

import (
	"slices"
	"strings"
)

// HasTag compares as Linode does, without regard to case.
func HasTag(tags []string, tag string) bool {
	return slices.ContainsFunc(tags, func(t string) bool { return strings.EqualFold(t, tag) })
}

// InTransition reports whether Linode is doing something to an instance in this
// status. An unknown status counts: not knowing is not death.
func InTransition(status string) bool { return status != "running" && status != "offline" }
