package admit

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func missingSecret(r state.Reader, spec *v1.TemplateSpec) *field.Error {
	for path, file := range secretkeys.OfTemplate(templatePath, spec) {
		var err *field.Error
		if secretkeys.IsWhole(file) {
			err = missingVariables(r, path, file.Name)
		} else {
			err = missingKey(r, path, file.Name, file.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func missingKey(r state.Reader, path *field.Path, name, key string) *field.Error {
	ref, secret := v1.Ref{Kind: v1.KindSecret, Name: name}, state.Secrets.Get(r, name)
	if secret == nil {
		return missing(r, path.Child("name"), ref)
	}
	if _, ok := secret.Data[key]; !ok {
		return field.Invalid(path.Child("key"), key, fmt.Sprintf("%s has no key %q; it has %v", ref, key, secret.Status.Keys))
	}
	return nil
}

// appliedSecret is a Secret that existed before the request named it.
type appliedSecret struct {
	item         int
	old, updated *v1.Secret
	changed      bool
	// unfinished is true if the old values have not reached every fleet.
	unfinished bool
	// worked and untried are true if some fleet that uses the Secret has, or has not, ever completed with it.
	worked, untried bool
}

// secrets carries the applied Secrets to the fleets that use them, and keeps the values that they replace.
func (a *application) secrets() {
	applied, users := map[string]*appliedSecret{}, UsersIn(a.d)
	for i, item := range a.Items {
		if old, ok := a.Before[i].(*v1.Secret); ok {
			s := &appliedSecret{item: i, old: old, updated: state.Secrets.Get(a.d, item.Name)}
			if s.changed = s.updated.Generation != old.Generation; s.changed || a.mode == Declare {
				applied[item.Name] = s
			}
			a.checkDroppedKeys(i, old, s.updated, users)
			if len(a.errs) == 0 {
				a.checkVariables(i, s.updated, users)
			}
		}
	}
	if len(applied) == 0 || len(a.errs) > 0 {
		return
	}
	for _, owner := range state.Fleets(a.d) {
		if owner.GetDeletionTimestamp() == nil {
			a.carrySecrets(owner, applied)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(applied)) {
		switch s, earlier := applied[name], state.EarlierSecrets.Get(a.d, name); {
		case !s.changed || state.LevelOf(a.d) < state.EarlierSecrets.Level():
		case !s.unfinished && (s.worked || !s.untried):
			state.EarlierSecrets.Put(a.d, &state.EarlierSecret{Key: state.Key{Name: name}, Data: s.old.Data})
		case earlier != nil && same(earlier.Data, s.updated.Data):
			state.EarlierSecrets.Delete(a.d, name)
		}
	}
}

func (a *application) checkDroppedKeys(i int, old, updated *v1.Secret, users *Users) {
	dropped := func(key string) bool { return !slices.Contains(updated.Status.Keys, key) }
	if !slices.ContainsFunc(old.Status.Keys, dropped) {
		return
	}
	if user := users.ofKey(v1.RefOf(old), func(key string) bool { return key != "" && dropped(key) }); user != "" {
		const inUse = "the new data drops a key that %s still uses; remove the key from that object's spec first"
		a.errs.AddShared(i, field.Forbidden(field.NewPath("data"), fmt.Sprintf(inUse, user)), fmt.Sprintf(inUse, refuse.Unnamed))
	}
}

// carrySecrets starts a roll of the files whose values change, or has them rewritten.
func (a *application) carrySecrets(stored v1.Owner, applied map[string]*appliedSecret) {
	ref := v1.RefOf(stored)
	was, machines := state.HistoryOf(a.d, ref), state.Machines.InFleet(a.d, ref)
	for _, f := range slices.Concat(revision.Outdated(was, was.Converged), revision.Pins(was)) {
		if s := applied[f.Secret]; s != nil {
			s.unfinished = true
		}
	}
	h, count, item := new(*was), int64(a.d.Version()), -1
	var rolled []revision.NewValue
	for _, file := range revision.FilesInUse(&stored.SetSpec().Template.Spec, machines) {
		s := applied[file.Name]
		if s == nil {
			continue
		}
		if good := revision.LastGood(was); good != nil && slices.ContainsFunc(secretkeys.Files(&good.Template.Spec), func(f v1.SecretFile) bool { return f.Name == file.Name }) {
			s.worked = true
		} else if len(machines) > 0 {
			s.untried = true
		}
		revision.Unpin(h, file.Name)
		before, had := secretkeys.Value(s.old, file)
		after, _ := secretkeys.Value(s.updated, file)
		value := revision.NewValue{File: file, From: revision.ValueAt(was, s.old, file, was.Converge), To: after}
		if !had || bytes.Equal(value.From, value.To) {
			continue
		}
		if item = s.item; bytes.Equal(after, before) {
			a.warn(fmt.Sprintf("this value of %s has failed before in %s, which rolled it back", v1.RefOf(s.old), ref))
		}
		if rolls(a.d, file) && len(machines) > 0 {
			rolled = append(rolled, value)
		} else {
			revision.Rewrite(h, file, count)
			a.Rewritten = append(a.Rewritten, Rewritten{ref, file})
		}
	}
	if item < 0 && len(h.FormerSecrets) == len(was.FormerSecrets) {
		return
	}
	owner := state.CopyOwner(stored)
	if len(rolled) > 0 {
		if current := was.Current(); revision.RetryRelease(a.d, ref, new(*was)) {
			a.warn(fmt.Sprintf("the release command of %s has not succeeded; if the new value is the fix, run it again with `skein rollout resume %[1]s`", ref))
		} else if current.Failed != "" {
			a.warn(fmt.Sprintf("the rollout of %s has failed before, and the new value may be the fix, so Skein tries revision %d again with it, once any pause or freeze has ended", ref, current.Number))
		}
		revision.Roll(h, rolled, count)
		goOn(a.Env, owner.OwnerStatus())
		owner.OwnerStatus().FailedStarts = nil
	}
	if err := revision.Save(a.d, owner, h, "", a.Now); err != nil {
		a.errs.Add(max(item, 0), field.InternalError(field.NewPath("data"), err))
	}
	a.touch(max(item, 0), owner)
}

// Rewritten is a file that an apply gives a new value on all the machines of a fleet at once.
type Rewritten struct {
	Fleet v1.Ref
	File  v1.SecretFile
}

// rolls reports whether a file takes a new value in turns. The default waits
// for the level, since a leader of the release before would rewrite.
func rolls(r state.Reader, file v1.SecretFile) bool {
	return file.OnChange == v1.OnChangeRoll || file.OnChange == "" && state.LevelOf(r) >= level.Third
}

// spellOnChange keeps a template's hashes when only the spelling of an onChange would change them.
func spellOnChange(r state.Reader, old, o v1.Owner) {
	spec := &o.SetSpec().Template.Spec
	if spec.Config == nil {
		return
	}
	var live []v1.SecretFile
	if old != nil {
		live = secretkeys.Files(&old.SetSpec().Template.Spec)
	}
	spec.Config = new(*spec.Config)
	spec.Config.Secrets = slices.Clone(spec.Config.Secrets)
	if state.LevelOf(r) < level.Third { // The release before would hash the spelling.
		spec.Config.Secrets = revision.Hashed(spec.Config.Secrets)
	}
	for i, file := range spec.Config.Secrets {
		if j := slices.IndexFunc(live, func(f v1.SecretFile) bool { return f.Path == file.Path }); j >= 0 && rolls(r, file) == rolls(r, live[j]) {
			spec.Config.Secrets[i].OnChange = live[j].OnChange
		}
	}
}

// undoSecret gives a Secret the values that rolled out before its present ones.
func undoSecret(d *state.Draft, env Env, o v1.Object, action v1.Action, req v1.ActionRequest) (result v1.ActionResult, err error) {
	secret := o.(*v1.Secret)
	ref, earlier := v1.RefOf(secret), state.EarlierSecrets.Get(d, secret.Name)
	switch {
	case action != v1.ActionUndo:
		return result, refuse.Conflict("%s applies to a pool, deployment, set or machine, not to %s", action, ref)
	case req.ToRevision != 0:
		return result, refuse.Conflict("toRevision: a Secret has no revisions, only the value that last rolled out; leave out --to-revision")
	case earlier == nil || len(earlier.Data) == 0:
		return result, refuse.Conflict("%s has no earlier value that rolled out; apply the value that you want", ref)
	}
	returned := new(*secret)
	returned.Data = earlier.Data
	out, err := Apply(d, env, []v1.Object{returned}, Edit)
	if mistakes, ok := err.(refuse.Mistakes); ok { //nolint:errorlint // Apply does not wrap them.
		return result, refuse.Conflict("%s cannot return to its earlier value: %s", ref, mistakes[0].Err.Detail)
	}
	fleets := each.Map(out.Owners, v1.OwnerGeneration.String)
	if result.Message = ref.String() + " has its earlier value again"; len(fleets) > 0 {
		result.Message, result.Owners = result.Message+", which is on its way to "+strings.Join(fleets, ", "), out.Owners
	}
	return result, err
}
