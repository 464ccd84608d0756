package admit

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/notify/delivery"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// checkNotifiers refuses a request after which a notifier could send nothing.
func (a *application) checkNotifiers() {
	for _, n := range state.Notifiers.List(a.d) {
		_, err := delivery.Resolve(a.d, &n.Spec)
		bad, ok := errors.AsType[*delivery.SecretError](err)
		if !ok {
			continue
		}
		path := specPath.Child(bad.Field, "secret")
		own, secret := a.item(v1.KindNotifier, n.Name), a.item(v1.KindSecret, bad.Key.Name)
		switch {
		case missingKey(a.d, path, bad.Key.Name, bad.Key.Key) != nil: // checkUses or checkDroppedKeys says so.
		case own >= 0:
			a.errs.Add(own, field.Forbidden(path, bad.Error()))
		case secret >= 0:
			a.errs.Add(secret, field.Forbidden(field.NewPath("data").Key(bad.Key.Key), v1.RefOf(n).String()+" cannot use this value as its "+bad.Field+": "+bad.Cause))
		}
	}
}

func notifiedFleets(o v1.Object) []NamedFleet {
	patterns := o.(*v1.Notifier).Spec.Fleets
	if len(patterns) == 0 {
		patterns = []string{""}
	}
	return each.Map(patterns, func(pattern string) NamedFleet { return NamedFleet{specPath.Child("fleets"), pattern} })
}
