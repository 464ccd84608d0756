package auth

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestCoversOnlyWhatCannotLeaveTheScope(t *testing.T) {
	for _, c := range []struct {
		own, pattern string
		want         bool
	}{
		{"shop-*", "shop-*", true}, {"shop-*", "shop-web", true}, {"shop-*", "shop-w?b-*", true}, {"shop-?", "shop-a", true}, {"shop-[ab]", "shop-[ab]", true},
		{"shop-*", "*", false}, {"shop-*", "shop*", false}, {"shop-?", "shop-*", false}, {"shop-[^a]", "shop-?", false}, {"*-a*", "[x-a]", false},
	} {
		if got := (Scope{c.own}).Covers(c.pattern); got != c.want {
			t.Errorf("%s covers %s: %v, want %v", c.own, c.pattern, got, c.want)
		}
	}
}

func TestARefusalThatOthersCauseNamesNothingOfTheirs(t *testing.T) {
	for want, refusal := range map[string]error{
		"this conflicts with an object outside your scope":                refuse.Conflict("bank has the address 192.0.2.1"),
		"items[0].data: this conflicts with an object outside your scope": refuse.Mistakes{{Err: field.Invalid(field.NewPath("data"), "bank", "the bank uses it")}},
		"items[0].spec: another uses it":                                  refuse.Mistakes{{Err: field.Forbidden(field.NewPath("spec"), "bank uses it"), Anonymous: "another uses it"}},
		"it is in use":                                                    refuse.Shared{Err: refuse.Conflict("bank uses it"), Anonymous: "it is in use"},
	} {
		d := state.NewStore().Draft()
		state.Secrets.Put(d, &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "bank"}})
		err := Scope{"shop"}.Confine(d, func(d *state.Draft) error {
			if state.Secrets.Get(d, "bank") != nil {
				return refusal
			}
			return nil
		})
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "bank") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
