package orders

import (
	"slices"
	"strconv"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Secrets returns the files that a machine is given.
func Secrets(r state.Reader, m *v1.Machine) (files []agentproto.SecretFile) {
	for _, file := range secretkeys.Files(&m.Spec.TemplateSpec) {
		secret := state.Secrets.Get(r, file.Name)
		if secret == nil || secretkeys.IsWhole(file) {
			continue
		}
		data := secret.Data[file.Key]
		if h := state.HistoryOf(r, state.FleetOf(m)); h != nil {
			data = revision.ValueAt(h, secret, file, m.Status.Revision.Converge)
		}
		files = append(files, agentproto.SecretFile{Path: file.Path, Data: data, Owner: file.Owner, Group: file.Group, Mode: file.Mode, Roll: file.OnChange != v1.OnChangeRewrite})
	}
	return files
}

// SecretsID names the last values that a fleet's machines were all given at once.
func SecretsID(h *state.History) string {
	if h.Rewritten == 0 {
		return ""
	}
	return strconv.FormatInt(h.Rewritten, 10)
}

// Uses reports whether a machine is given a value from any of these Secrets.
func Uses(r state.Reader, m *v1.Machine, secrets []string) bool {
	pulls := func(app *v1.App) bool { return app != nil && slices.Contains(secrets, app.PullSecret) }
	h := state.HistoryOf(r, state.FleetOf(m))
	return pulls(m.Spec.App) || h != nil && slices.ContainsFunc(revision.Apps(h), pulls) ||
		slices.ContainsFunc(secretkeys.Files(&m.Spec.TemplateSpec), func(file v1.SecretFile) bool { return slices.Contains(secrets, file.Name) })
}

// Masked returns all the values of Secrets that a machine's output must not show.
func Masked(r state.Reader, m *v1.Machine) []agentproto.SecretFile {
	files := Secrets(r, m)
	if h := state.HistoryOf(r, state.FleetOf(m)); h != nil {
		for _, value := range Variables(r, h, m.Spec.App, m.Status.Revision.Converge) {
			files = append(files, agentproto.SecretFile{Data: value})
		}
	}
	return files
}
