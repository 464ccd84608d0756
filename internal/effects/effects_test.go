package effects

import (
	"maps"
	"reflect"
	"testing"

	"github.com/skein-fleet/skein/pkg/api/v1"
)

func TestTheTableHasEveryField(t *testing.T) {
	for _, value := range []any{v1.TemplateMeta{}, v1.TemplateSpec{}, v1.Linode{}, v1.LinodeSettings{}} {
		typ := reflect.TypeOf(value)
		unknown := maps.Clone(table[typ.Name()])
		for field := range typ.Fields() {
			if _, ok := unknown[jsonName(field)]; !ok && !field.Anonymous {
				t.Errorf("the table does not say what a change to %s.%s does", typ.Name(), jsonName(field))
			}
			delete(unknown, jsonName(field))
		}
		if len(unknown) > 0 {
			t.Errorf("%s has no fields %v", typ.Name(), unknown)
		}
	}
}

func TestAPathHasItsFieldsEffect(t *testing.T) {
	for path, want := range map[string]string{
		"spec.replicas":                                                       "",
		"metadata.labels.image":                                               "",
		"spec.template.metadata.labels.image":                                 v1.EffectLive,
		"spec.template.metadata.annotations.tags":                             v1.EffectNewOnly,
		"spec.template.spec.config.facts.tags":                                v1.EffectInPlace,
		"spec.template.spec.readiness[0].name":                                v1.EffectInPlace,
		"spec.template.spec.providerSpec.value.region":                        v1.EffectReplace,
		"spec.template.spec.providerSpec.value.vpc.subnetID":                  v1.EffectReplace,
		"spec.template.spec.providerSpec.value.regions.tags.image":            v1.EffectReplace,
		"spec.template.spec.providerSpec.value.regions.a.nodeBalancers[0].id": v1.EffectLive,
		"spec.template.spec.providerSpec.valueFrom.machineClass.name":         "",
	} {
		if got := At(path); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
