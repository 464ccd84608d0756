package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// wrote says what a request did to one object, for the audit trail. It names fields
// and not their values, which a viewer may not be allowed.
func (r *request) wrote(outcome string, before, after v1.Object) string {
	ref := v1.RefOf(after).String()
	if before == nil {
		return outcome + " " + ref
	}
	changes := preview.Diff(before, after)
	if len(changes) == 0 {
		return outcome + " " + ref
	}
	fields := strings.Join(each.Map(changes, func(c v1.FieldChange) string {
		if c.Path == "spec.replicas" {
			return fmt.Sprintf("%s %s → %s", c.Path, c.Old, c.New)
		}
		return c.Path
	}), ", ")
	commands := slices.Compact(each.Map(changes, func(c v1.FieldChange) string { return commandFor(c.Path, after) }))
	if isApply := r.PathValue("plural") == ""; isApply || len(commands) != 1 || commands[0] == "" {
		return outcome + " " + ref + ": " + fields
	}
	return "ran " + commands[0] + " on " + ref + ": " + fields
}

// commandFor names the command that changes a field. The API sees such a command only as an edit.
func commandFor(path string, after v1.Object) string {
	m, _ := after.(*v1.Machine)
	switch {
	case path == "spec.replicas":
		return "scale"
	case path == "spec.protected" && m.Spec.Protected:
		return "protect"
	case path == "spec.protected":
		return "unprotect"
	case path == "spec.standby" && m.Spec.Standby:
		return string(v1.ActionStandby)
	case path == "spec.standby":
		return string(v1.ActionActivate)
	case strings.HasPrefix(path, "metadata.labels"):
		return "label"
	case strings.HasPrefix(path, "metadata.annotations"):
		return "annotate"
	}
	return ""
}
