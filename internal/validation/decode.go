package validation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/limits"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type decoder struct {
	Report
	object v1.Object
	// unread lists the fields that the user wrote, or meant to, and that stayed empty.
	unread []string
}

// decode strictly reads one JSON object of any kind and reports all its
// mistakes. With errors, the object holds the fields that could be read; it is
// nil if the kind is unknown.
func decode(data []byte) *decoder {
	d := new(decoder)
	switch extent := limits.Measure(data); {
	case len(data) > v1.MaxObjectBytes:
		d.Forbidden(nil, fmt.Sprintf("the object has %d bytes, over the limit of 1 MiB; put large files in a ConfigBundle", len(data)))
	case extent.Values > limits.MaxValues:
		d.Forbidden(nil, fmt.Sprintf("the object has more than %d values; put long lists in a ConfigBundle", limits.MaxValues))
	case extent.Depth > v1.MaxNesting:
		d.Forbidden(nil, fmt.Sprintf("the object is nested more than %d deep", v1.MaxNesting))
	case !json.Valid(data):
		d.Invalid(nil, "not valid JSON")
	case bytes.TrimSpace(data)[0] != '{':
		d.Invalid(nil, "must be an object with apiVersion, kind and metadata")
	default:
		d.read(bytes.TrimSpace(data))
	}
	return d
}

func (d *decoder) read(data []byte) {
	var apiVersion, kind string
	for key, raw := range members(data) {
		// A value of another type leaves the name empty, which is reported below.
		switch key {
		case "apiVersion":
			_ = json.Unmarshal(raw, &apiVersion)
		case "kind":
			_ = json.Unmarshal(raw, &kind)
		}
	}
	path := field.NewPath("apiVersion")
	switch {
	case strings.Contains(apiVersion, "cluster.x-k8s.io") || strings.Contains(apiVersion, "cluster.k8s.io"):
		d.Invalid(path, "%s belongs to Cluster API, whose fields differ from Skein's; write %s and see `kubectl explain` or the manifest reference", quote(apiVersion), v1.APIVersion)
		return
	case apiVersion == "":
		d.Required(path, "write apiVersion: "+v1.APIVersion)
	case apiVersion != v1.APIVersion:
		d.Invalid(path, "%s is not Skein's API; write %s", quote(apiVersion), v1.APIVersion)
	}
	resource, ok := d.resource(kind)
	if !ok {
		return
	}
	d.object = resource.New()
	d.fields(nil, data, reflect.ValueOf(d.object).Elem())
	if d.object.GetNamespace() != "" {
		d.Forbidden(field.NewPath("metadata", "namespace"), "Skein has no namespaces; remove this field")
	}
}

func (d *decoder) resource(kind string) (v1.Resource, bool) {
	path := field.NewPath("kind")
	resource, ok := v1.FindResource(kind)
	switch {
	case ok && resource.Kind == kind:
		return resource, true
	case ok:
		d.Invalid(path, "unknown kind %s; did you mean %q?", quote(kind), resource.Kind)
		return resource, false
	}
	declared := each.Where(v1.Resources(), func(r v1.Resource) bool { return r.Declared })
	kinds := each.Map(declared, func(r v1.Resource) string { return r.Kind })
	choices := "write one of " + strings.Join(kinds, ", ")
	switch hint := text.Suggest(kind, kinds); {
	case kind == "":
		d.Required(path, choices)
	case hint != "":
		d.Invalid(path, "unknown kind %s%s", quote(kind), hint)
	default:
		d.Invalid(path, "unknown kind %s; %s", quote(kind), choices)
	}
	return resource, false
}
