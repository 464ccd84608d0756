package revision

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/effects"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const templatePath = "spec.template"

// Hidden stands in for a value that may hold a secret.
const Hidden = "(hidden)"

// Changes lists how one revision's template differs from another's.
func Changes(from, to *state.Revision) []v1.FieldChange {
	changes := Diff(templatePath, from.Template, to.Template)
	for i := range changes { // An operator knows the bundle's fields by its own manifest.
		if _, field, ok := strings.Cut(changes[i].Path, ".config.resolved."); ok {
			changes[i].Path = "bundle " + field
		} else if changes[i].Path == templatePath+".spec.app.digest" {
			changes[i].Path = "app digest"
		}
	}
	if from.Restart != to.Restart {
		changes = append(changes, v1.FieldChange{Path: "rollout restart", Effect: v1.EffectReplace})
	}
	return changes
}

// Diff compares the JSON forms of two values field by field, under a path prefix.
func Diff[T any](prefix string, before, after T) []v1.FieldChange {
	old, updated := flatten(prefix, before), flatten(prefix, after)
	paths := maps.Clone(old)
	maps.Copy(paths, updated)
	var changes []v1.FieldChange
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if old[path] != updated[path] {
			changes = append(changes, v1.FieldChange{Path: path, Old: shown(path, old[path]), New: shown(path, updated[path]), Effect: effects.At(path)})
		}
	}
	return changes
}

func shown(path, value string) string {
	if value != "" && (strings.HasSuffix(path, ".userData") || strings.HasPrefix(path, "data.") || strings.HasSuffix(path, "/last-applied-configuration")) {
		return Hidden
	}
	return value
}

// flatten maps each leaf's path to its text. A list of plain values is one leaf.
func flatten[T any](prefix string, value T) map[string]string {
	leaves := map[string]string{}
	var walk func(path string, data json.RawMessage)
	walk = func(path string, data json.RawMessage) {
		var fields map[string]json.RawMessage
		var items []map[string]json.RawMessage
		var word string
		switch {
		case json.Unmarshal(data, &fields) == nil:
			for name, field := range fields {
				walk(strings.TrimPrefix(path+"."+name, "."), field)
			}
		case json.Unmarshal(data, &items) == nil && len(items) > 0:
			for i, item := range items {
				for name, field := range item {
					walk(fmt.Sprintf("%s[%d].%s", path, i, name), field)
				}
			}
		case json.Unmarshal(data, &word) == nil:
			leaves[path] = word
		default:
			leaves[path] = string(data)
		}
	}
	data, _ := json.Marshal(value) // API types always marshal.
	walk(prefix, data)
	return leaves
}
