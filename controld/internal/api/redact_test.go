package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAKindIsServedOnlyOnceItSaysWhatRolesSee(t *testing.T) {
	for _, resource := range v1.Resources() {
		if shown[resource.Kind] == nil {
			t.Errorf("%s is hidden; say in redact.go what each role may see of it", resource.Kind)
		}
	}
	show := shown[v1.KindSecret]
	delete(shown, v1.KindSecret)
	defer func() { shown[v1.KindSecret] = show }()
	answer := httptest.NewRecorder()
	r := &request{Request: httptest.NewRequest(http.MethodGet, "/", nil), w: answer}
	r.SetPathValue("plural", "secrets")
	if _, err := r.ref(); !errors.Is(err, errNoRoute) {
		t.Errorf("a hidden kind has a route: %v", err)
	}
	if err := resources(r); err != nil || strings.Contains(answer.Body.String(), "secrets") || !strings.Contains(answer.Body.String(), "machines") {
		t.Errorf("discovery: %v, %s", err, answer.Body)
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
			if seen, _ := json.Marshal(shown[kind](o, role)); strings.Count(string(seen), "private") != want {
				t.Errorf("a %s sees of a %s: %s", role, kind, seen)
			}
		}
	}
}
