package validation

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// neverEmpty lists the fields in which 0 or [] would be stored as left out, and so get the default.
var neverEmpty = map[reflect.Type]map[string]string{
	reflect.TypeFor[v1.Check]():  {"failureThreshold": "must be at least 1; leave it out for 3"},
	reflect.TypeFor[v1.Config](): {"maxParallel": "must be at least 1; leave it out for 1"},
	reflect.TypeFor[v1.NotifierSpec](): {
		"events": "is empty, so nothing would be sent; name a topic, or leave it out for Trouble and Rollouts",
		"fleets": "is empty, so it matches no fleet; give a pattern, or leave it out for all",
	},
}

// emptyValues refuses an empty value in the struct v that would silently become another.
func (d *decoder) emptyValues(path *field.Path, raw []byte, v reflect.Value) {
	if l, ok := v.Addr().Interface().(*v1.Linode); ok && len(l.Regions) > 0 {
		d.emptyOverrides(path, raw, l)
	}
	refused := neverEmpty[v.Type()]
	if refused == nil {
		return
	}
	for key, value := range members(raw) {
		if advice := refused[key]; advice != "" && isEmpty(value) {
			d.Invalid(path.Child(key), "%s", advice)
		}
	}
}

// emptyOverrides refuses a region's attempt to take away a general setting that would apply there all the same.
func (d *decoder) emptyOverrides(path *field.Path, raw []byte, l *v1.Linode) {
	general := reflect.ValueOf(l.LinodeSettings)
	known := layoutOf(general.Type())
	for key, regions := range members(raw) {
		if key != "regions" || regions[0] != '{' {
			continue
		}
		for region, settings := range members(regions) {
			if settings[0] != '{' {
				continue
			}
			for name, value := range members(settings) {
				i := slices.Index(known.names, name)
				if i < 0 || !slices.Contains([]string{"null", "0", `""`}, string(value)) || general.FieldByIndex(known.indexes[i]).IsZero() {
					continue
				}
				d.Invalid(path.Child(key).Key(region).Child(name), "is empty, but the general %s would apply here; %s", name, toOverride(general.FieldByIndex(known.indexes[i])))
			}
		}
	}
}

func toOverride(setting reflect.Value) string {
	if setting.Kind() == reflect.Slice {
		return "write [] for none, or remove it"
	} else if setting.Type() == reflect.TypeFor[*bool]() {
		return "write true or false, or remove it"
	}
	return "remove it, or move the general one into the regions that need it"
}

func isEmpty(raw []byte) bool {
	if raw[0] != '[' {
		return string(raw) == "0"
	}
	for range members(raw) {
		return false
	}
	return true
}
