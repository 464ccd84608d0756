package revision

import (
	"bytes"
	"math"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// A machine's count of Converge says which values of its Secrets it is given:
// the first former value that lasts beyond that count, or else the Secret's own.
// A rollback pins a value by making it last for ever.
const pinned = math.MaxInt64

func isOf(f state.FormerSecret, file v1.SecretFile) bool {
	return f.Secret == file.Name && f.Key == file.Key && f.Path == file.Path
}

// fileOf returns the file that a former value belongs to.
func fileOf(f state.FormerSecret) v1.SecretFile {
	return v1.SecretFile{Name: f.Secret, Key: f.Key, Path: f.Path}
}

// former returns the position of the value that a file has at a count, or -1 for the Secret's own.
func former(h *state.History, file v1.SecretFile, count int64) int {
	return slices.IndexFunc(h.FormerSecrets, func(f state.FormerSecret) bool { return isOf(f, file) && count < f.Until })
}

// ValueAt returns what a file holds on a machine at a count.
func ValueAt(h *state.History, secret *v1.Secret, file v1.SecretFile, count int64) []byte {
	if i := former(h, file, count); i >= 0 {
		return h.FormerSecrets[i].Data
	}
	return ownValue(secret, file)
}

func ownValue(secret *v1.Secret, file v1.SecretFile) []byte {
	data, _ := secretkeys.Value(secret, file)
	return data
}

// Pins returns the values that a rollback has left a fleet with.
func Pins(h *state.History) []state.FormerSecret {
	return slices.DeleteFunc(slices.Clone(h.FormerSecrets), func(f state.FormerSecret) bool { return f.Until != pinned })
}

// SecretsOf names the Secrets that former values come from.
func SecretsOf(values []state.FormerSecret) (names []string) {
	for _, f := range values {
		names = append(names, v1.Ref{Kind: v1.KindSecret, Name: f.Secret}.String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Unpin has a fleet take its files from the Secret again. Roll moves the machines.
func Unpin(h *state.History, secret string) {
	h.FormerSecrets = slices.DeleteFunc(slices.Clone(h.FormerSecrets), func(f state.FormerSecret) bool { return f.Until == pinned && f.Secret == secret })
}

// Outdated returns the values that a machine at a count has, and that the fleet is moving away from.
func Outdated(h *state.History, count int64) (values []state.FormerSecret) {
	for i, f := range h.FormerSecrets {
		if !f.Same && former(h, fileOf(f), count) == i {
			values = append(values, f)
		}
	}
	return values
}

// RunsAgain reports whether a machine at a count has yet to take an order to converge, or a Secret's value.
func RunsAgain(h *state.History, count int64) bool {
	return count < h.Converge && (h.Asked == nil || count < *h.Asked || len(Outdated(h, count)) > 0)
}

// NewValue is a change to what a file should hold.
type NewValue struct {
	File     v1.SecretFile
	From, To []byte
	// Pin keeps To for this fleet, whatever the Secret holds.
	Pin bool
}

// Roll has machines take new values in their turns, which bring them to a new count.
// Those that hold these values already are left alone.
func Roll(h *state.History, values []NewValue, count int64) {
	if h.Asked == nil {
		h.Asked = new(h.Converge)
	}
	h.Converge, h.RolledBack = count, ""
	for _, v := range values {
		kept := slices.DeleteFunc(slices.Clone(h.FormerSecrets), func(f state.FormerSecret) bool { return isOf(f, v.File) && f.Until == pinned })
		kept = append(kept, state.FormerSecret{Secret: v.File.Name, Key: v.File.Key, Path: v.File.Path, Data: v.From, Until: count})
		if v.Pin {
			kept = append(kept, state.FormerSecret{Secret: v.File.Name, Key: v.File.Key, Path: v.File.Path, Data: v.To, Until: pinned})
		}
		for i, f := range kept {
			if isOf(f, v.File) {
				kept[i].Same = bytes.Equal(f.Data, v.To)
			}
		}
		h.FormerSecrets = kept
	}
	if !RunsAgain(h, h.Converged) { // It is a return to what has rolled out.
		h.Converged = count
	}
}

// Rewrite gives every machine a file's new value at once.
func Rewrite(h *state.History, file v1.SecretFile, count int64) {
	h.FormerSecrets = slices.DeleteFunc(slices.Clone(h.FormerSecrets), func(f state.FormerSecret) bool { return isOf(f, file) })
	h.Rewritten = count
}

// RollBackSecrets returns a fleet to the values that last rolled out in it, and names their Secrets.
// The Secrets themselves stay as they are, since others may use them.
func RollBackSecrets(r state.Reader, h *state.History, count int64) []string {
	var values []NewValue
	var returned []state.FormerSecret
	for _, f := range Outdated(h, h.Converged) {
		if secret, file := state.Secrets.Get(r, f.Secret), fileOf(f); secret != nil {
			values = append(values, NewValue{File: file, From: ValueAt(h, secret, file, h.Converge), To: f.Data, Pin: !bytes.Equal(f.Data, ownValue(secret, file))})
			returned = append(returned, f)
		}
	}
	if len(values) > 0 {
		Roll(h, values, count)
	}
	return SecretsOf(returned)
}

// StillHeld returns the former values that are given to these machines, or would be to new ones.
func StillHeld(h *state.History, machines []*v1.Machine) (held []state.FormerSecret) {
	counts, files := map[int64]bool{h.Converged: true, h.Converge: true}, FilesInUse(&h.Current().Template.Spec, machines)
	for _, m := range machines {
		counts[m.Status.Revision.Converge] = true
	}
	for i, f := range h.FormerSecrets {
		used := slices.ContainsFunc(files, func(file v1.SecretFile) bool { return isOf(f, file) })
		for count := range counts {
			if used && former(h, fileOf(f), count) == i {
				held = append(held, f)
				break
			}
		}
	}
	return held
}

// FilesInUse lists each file of a template and of machines once. The template's word on onChange counts.
func FilesInUse(template *v1.TemplateSpec, machines []*v1.Machine) []v1.SecretFile {
	files := slices.Clip(secretkeys.Files(template))
	for _, m := range machines {
		for _, file := range secretkeys.Files(&m.Spec.TemplateSpec) {
			if !slices.ContainsFunc(files, func(f v1.SecretFile) bool { return f.Name == file.Name && f.Key == file.Key && f.Path == file.Path }) {
				files = append(files, file)
			}
		}
	}
	return files
}

// Hashed returns files as hashes see them. Rewrite was once stored as no
// onChange at all, and a manifest that has always said so must roll nothing.
func Hashed(files []v1.SecretFile) []v1.SecretFile {
	files = slices.Clone(files)
	for i := range files {
		if files[i].OnChange == v1.OnChangeRewrite {
			files[i].OnChange = ""
		}
	}
	return files
}
