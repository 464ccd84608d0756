package admit

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestEveryKindHasItsDescriptor(t *testing.T) {
	for _, r := range v1.Resources() {
		if k := KindOf(r.Kind); k.write == nil || k.remove == nil || k.Show == nil {
			t.Errorf("say in kinds.go how a %s is written and deleted, and what each role may see of it", r.Kind)
		}
	}
}

func TestWhatEachRoleSees(t *testing.T) {
	const (
		provider = `"providerSpec":{"value":{"userData":"private","regions":{"us-ord":{"userData":"private"}}}}`
		meta     = `"metadata":{"annotations":{"` + validation.LastApplied + `":"private"}}`
		owner    = `{` + meta + `,"spec":{"template":{"spec":{` + provider + `}}}}`
	)
	for kind, data := range map[string]string{
		v1.KindMachinePool: owner, v1.KindMachineDeployment: owner, v1.KindMachineSet: owner,
		v1.KindMachineClass: `{` + meta + `,"spec":{` + provider + `}}`,
		v1.KindSecret:       `{"stringData":{"a":"private"}}`,
	} {
		resource, _ := v1.FindResource(kind)
		o := resource.New()
		if err := json.Unmarshal([]byte(data), o); err != nil {
			t.Fatal(err)
		}
		// The viewer goes first, so that a change to the stored object would show.
		for _, role := range []v1.Role{v1.RoleViewer, v1.RolePlanner, v1.RoleOperator, v1.RoleAdmin} {
			want := strings.Count(data, "private")
			if role == v1.RoleViewer || kind == v1.KindSecret {
				want = 0
			}
			if seen, _ := json.Marshal(KindOf(kind).Show(o, role)); strings.Count(string(seen), "private") != want {
				t.Errorf("a %s sees of a %s: %s", role, kind, seen)
			}
		}
	}
}
