// Package effects owns the one table of what a change to each template field
// does. Revision hashes, moves in place, `skein plan` and the reference read it.
package effects

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/pkg/api/v1"
)

// byAgent reaches every machine through its orders. The machine's record keeps
// the value that its instance was created with, as for a field of new machines only.
const byAgent = "by agent"

// table is keyed by API type and JSON field. Machines store hashes that follow
// from it, so moving a field to another effect would roll every fleet that uses it.
var table = map[string]map[string]string{
	"TemplateMeta": {"labels": v1.EffectLive, "annotations": v1.EffectNewOnly},
	"TemplateSpec": {
		"providerSpec":   "", // Its own fields say.
		"providerConfig": "",
		"failureDomain":  v1.EffectReplace,
		"readiness":      v1.EffectInPlace,
		"config":         v1.EffectInPlace,
		"app":            v1.EffectInPlace,
		"discovery":      v1.EffectInPlace,
		"drain":          v1.EffectLive,
	},
	"Linode": {"region": v1.EffectReplace, "regions": ""},
	"LinodeSettings": {
		"type":            v1.EffectReplace,
		"image":           v1.EffectReplace,
		"privateIP":       v1.EffectReplace,
		"firewallID":      v1.EffectReplace,
		"vpc":             v1.EffectReplace,
		"antiAffinity":    v1.EffectReplace,
		"diskEncryption":  v1.EffectReplace,
		"backupsEnabled":  v1.EffectReplace,
		"userData":        v1.EffectReplace,
		"tags":            v1.EffectLive,
		"nodeBalancers":   v1.EffectLive,
		"fallbackTypes":   v1.EffectNewOnly,
		"authorizedKeys":  byAgent,
		"authorizedUsers": v1.EffectNewOnly,
	},
}

// Of returns the effect of a field of an API type, or "" if it has none of its own.
func Of(typeName, field string) string {
	if effect := lookUp(typeName, field); effect != byAgent {
		return effect
	}
	return v1.EffectLive
}

func lookUp(typeName, field string) string {
	if effect, ok := table[typeName][field]; ok || typeName != "Linode" {
		return effect
	}
	return table["LinodeSettings"][field] // A Linode embeds them.
}

var templateField = regexp.MustCompile(`^spec\.template\.(?:metadata\.(\w+)|spec\.providerSpec\.value\.(?:regions\.[^.]+\.)?(\w+)|spec\.(\w+))`)

// At returns the effect of a change at a path in an owner's manifest.
func At(path string) string {
	m := templateField.FindStringSubmatch(path)
	if m == nil {
		return ""
	}
	return cmp.Or(Of("TemplateMeta", m[1]), Of("Linode", m[2]), Of("TemplateSpec", m[3]))
}

// Take returns into, with each field that has one of the effects taken from from.
func Take[T v1.TemplateSpec | v1.LinodeSettings](into, from T, effects ...string) T {
	to, source := reflect.ValueOf(&into).Elem(), reflect.ValueOf(&from).Elem()
	for i, effect := range byPosition[to.Type()] {
		if slices.Contains(effects, effect) {
			to.Field(i).Set(source.Field(i))
		}
	}
	return into
}

// Only returns the fields of a value that have an effect.
func Only[T v1.TemplateSpec | v1.LinodeSettings](from T, effect string) T {
	var empty T
	return Take(empty, from, effect)
}

var byPosition = positions(reflect.TypeFor[v1.TemplateSpec](), reflect.TypeFor[v1.LinodeSettings]())

func positions(types ...reflect.Type) map[reflect.Type][]string {
	found := map[reflect.Type][]string{}
	for _, t := range types {
		for field := range t.Fields() {
			effect := lookUp(t.Name(), jsonName(field))
			if effect == byAgent {
				effect = v1.EffectNewOnly
			}
			found[t] = append(found[t], effect)
		}
	}
	return found
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
