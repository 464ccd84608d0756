package admit

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func missingSecret(r state.Reader, config *v1.Config) *field.Error {
	if config == nil {
		return nil
	}
	for j, file := range config.Secrets {
		if err := missingKey(r, templatePath.Child("config", "secrets").Index(j), file.Name, file.Key); err != nil {
			return err
		}
	}
	return nil
}

func missingKey(r state.Reader, path *field.Path, name, key string) *field.Error {
	ref, secret := v1.Ref{Kind: v1.KindSecret, Name: name}, state.Secrets.Get(r, name)
	if secret == nil {
		return field.Invalid(path.Child("name"), name, fmt.Sprintf("%s does not exist%s; apply it first, or in the same apply", ref, suggestion(r, ref)))
	}
	if _, ok := secret.Data[key]; !ok {
		return field.Invalid(path.Child("key"), key, fmt.Sprintf("%s has no key %q; it has %v", ref, key, secret.Status.Keys))
	}
	return nil
}

// secretChanged refuses the loss of a key that is in use, and starts a roll in
// each fleet that asks for one.
func (a *application) secretChanged(i int, old, updated *v1.Secret) {
	if user := secretUser(a.d, func(f v1.SecretFile) bool { _, kept := updated.Data[f.Key]; return f.Name == old.Name && !kept }); user != "" {
		a.errs.Add(i, field.Forbidden(field.NewPath("data"), "it drops a key that "+user+" still uses; take the key out of its spec first"))
		return
	}
	for _, stored := range state.Fleets(a.d) {
		ref := v1.RefOf(stored)
		rolled := slices.DeleteFunc(changedFiles(a.d, stored, old, updated), func(f v1.SecretFile) bool { return f.OnChange != v1.OnChangeRoll })
		if len(rolled) == 0 || stored.GetDeletionTimestamp() != nil {
			continue
		}
		owner, h := state.CopyOwner(stored), historyCopy(a.d, ref)
		converge(a.d, a.Env, owner, h)
		h.FormerSecrets = slices.Clone(h.FormerSecrets)
		for _, f := range rolled {
			if data, had := old.Data[f.Key]; had {
				h.FormerSecrets = append(h.FormerSecrets, state.FormerSecret{Secret: f.Name, Key: f.Key, Path: f.Path, Data: data, Until: h.Converge})
			}
		}
		if err := revision.Save(a.d, owner, h, "", a.Now); err != nil {
			a.errs.Add(i, field.InternalError(field.NewPath("data"), err))
		}
		a.touch(i, owner)
	}
}

// changedFiles lists the files, of a fleet's template or its machines, whose value differs between two versions of a Secret.
func changedFiles(r state.Reader, owner v1.Owner, old, updated *v1.Secret) (files []v1.SecretFile) {
	configs := []*v1.Config{owner.SetSpec().Template.Spec.Config}
	for _, m := range state.Machines.InFleet(r, v1.RefOf(owner)) {
		configs = append(configs, m.Spec.Config)
	}
	for _, c := range configs {
		for _, f := range cmp.Or(c, &v1.Config{}).Secrets {
			if differs(f, old, updated) && !slices.Contains(files, f) {
				files = append(files, f)
			}
		}
	}
	return files
}

func differs(f v1.SecretFile, old, updated *v1.Secret) bool {
	return f.Name == old.Name && !bytes.Equal(old.Data[f.Key], updated.Data[f.Key])
}

// secretUser names a fleet, machine or notifier that reads a matching value, or is empty.
func secretUser(r state.Reader, matches func(v1.SecretFile) bool) string {
	uses := func(c *v1.Config) bool { return c != nil && slices.ContainsFunc(c.Secrets, matches) }
	for _, owner := range state.Fleets(r) {
		if uses(owner.SetSpec().Template.Spec.Config) {
			return v1.RefOf(owner).String()
		}
		for _, token := range secretkeys.OfQueries(owner) {
			if matches(v1.SecretFile{Name: token.Name, Key: token.Key}) {
				return v1.RefOf(owner).String()
			}
		}
	}
	for _, m := range state.Machines.List(r) {
		if uses(m.Spec.Config) {
			return v1.RefOf(m).String()
		}
	}
	return notifierUsing(r, matches)
}
