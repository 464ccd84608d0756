package admit

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/notify/delivery"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (a *application) notifier(i int, written *v1.Notifier) {
	n := &v1.Notifier{TypeMeta: written.TypeMeta, ObjectMeta: a.meta(i, written), Spec: written.Spec}
	old, _ := a.Before[i].(*v1.Notifier)
	if old != nil {
		n.Status = old.Status
	}
	a.store(i, n, old != nil && same(old.Spec, n.Spec))
}

// checkNotifiers refuses a request after which a notifier could send nothing.
func (a *application) checkNotifiers() {
	for _, n := range state.Notifiers.List(a.d) {
		_, err := delivery.Resolve(a.d, &n.Spec)
		bad, ok := errors.AsType[*delivery.SecretError](err)
		if !ok {
			continue
		}
		path := specPath.Child(bad.Field, "secret")
		missing := missingKey(a.d, path, bad.Key.Name, bad.Key.Key)
		own, secret := a.item(v1.KindNotifier, n.Name), a.item(v1.KindSecret, bad.Key.Name)
		switch {
		case own >= 0 && missing != nil:
			a.errs.Add(own, missing)
		case own >= 0:
			a.errs.Add(own, field.Forbidden(path, bad.Error()))
		case secret >= 0 && missing == nil: // secretChanged refuses the loss of a key.
			a.errs.Add(secret, field.Forbidden(field.NewPath("data").Key(bad.Key.Key), "as the "+bad.Field+" of "+v1.RefOf(n).String()+": "+bad.Cause))
		}
	}
}

// notifierUsing names a notifier that reads a matching value, or is empty.
func notifierUsing(r state.Reader, matches func(v1.SecretFile) bool) string {
	for _, n := range state.Notifiers.List(r) {
		if slices.ContainsFunc(secretkeys.OfNotifier(n), func(k v1.SecretKey) bool { return matches(v1.SecretFile{Name: k.Name, Key: k.Key}) }) {
			return v1.RefOf(n).String()
		}
	}
	return ""
}
