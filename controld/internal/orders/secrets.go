package orders

import (
	"slices"

	"github.com/skein-fleet/skein/controld/internal/state"
	"github.com/skein-fleet/skein/pkg/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Secrets returns the files that a machine is given.
func Secrets(r state.Reader, m *v1.Machine) (files []agentproto.SecretFile) {
	if m.Spec.Config == nil {
		return nil
	}
	for _, file := range m.Spec.Config.Secrets {
		secret := state.Secrets.Get(r, file.Name)
		if secret == nil {
			continue
		}
		data := secret.Data[file.Key]
		if h := state.HistoryOf(r, state.FleetOf(m)); h != nil {
			if i := former(h.FormerSecrets, file, m.Status.Revision.Converge); i >= 0 {
				data = h.FormerSecrets[i].Data
			}
		}
		files = append(files, secretFile(file, data))
	}
	return files
}

// Uses reports whether a machine is given a file from any of these Secrets.
func Uses(m *v1.Machine, secrets []string) bool {
	c := m.Spec.Config
	return c != nil && slices.ContainsFunc(c.Secrets, func(file v1.SecretFile) bool { return slices.Contains(secrets, file.Name) })
}

func secretFile(file v1.SecretFile, data []byte) agentproto.SecretFile {
	return agentproto.SecretFile{Path: file.Path, Data: data, Owner: file.Owner, Group: file.Group, Mode: file.Mode, Roll: file.OnChange == v1.OnChangeRoll}
}

// former returns the position of the value that a file has at a count of Converge, or -1 for the newest.
func former(values []state.FormerSecret, file v1.SecretFile, converge int64) int {
	return slices.IndexFunc(values, func(f state.FormerSecret) bool {
		return f.Secret == file.Name && f.Key == file.Key && f.Path == file.Path && converge < f.Until
	})
}

// StillHeld returns the former values that a machine at one of these counts of Converge is given.
func StillHeld(values []state.FormerSecret, counts []int64) (held []state.FormerSecret) {
	for i, f := range values {
		file := v1.SecretFile{Name: f.Secret, Key: f.Key, Path: f.Path}
		if slices.ContainsFunc(counts, func(converge int64) bool { return former(values, file, converge) == i }) {
			held = append(held, f)
		}
	}
	return held
}
