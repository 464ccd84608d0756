package orders

import (
	"maps"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/imageref"
	"github.com/skein-fleet/skein/internal/secretkeys"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Variables returns what an application takes from Secrets on a machine at a count.
func Variables(r state.Reader, h *state.History, app *v1.App, count int64) agentproto.Variables {
	if app == nil || len(app.EnvFrom) == 0 {
		return nil
	}
	variables := agentproto.Variables{}
	for _, name := range app.EnvFrom {
		if secret := state.Secrets.Get(r, name); secret != nil {
			maps.Copy(variables, secretkeys.Unpack(revision.ValueAt(h, secret, secretkeys.Whole(name), count)))
		}
	}
	return variables
}

// fetch lists what a machine runs, what it is to run next, and what an undo needs.
func fetch(r state.Reader, h *state.History, m *v1.Machine) (list []agentproto.Artifact) {
	// The fleet's word comes first for an image that both have, since its pullSecret may be newer.
	apps := revision.Apps(h)
	if own := m.Spec.App; own != nil && (len(apps) == 0 || apps[0].Digest != own.Digest) {
		apps = slices.Insert(apps, 0, own)
	}
	for _, app := range apps {
		if slices.ContainsFunc(list, func(a agentproto.Artifact) bool { return a.Digest == app.Digest }) {
			continue
		}
		artifact := agentproto.Artifact{Digest: app.Digest}
		if app.Image != "" {
			artifact.Repository, artifact.Login = imageref.Repository(app.Image), Login(r, app)
		}
		list = append(list, artifact)
	}
	return list
}

// Login returns what opens an application's registry, or nil. A new password reaches every machine at once, and restarts nothing.
func Login(r state.Reader, app *v1.App) *agentproto.Login {
	secret := state.Secrets.Get(r, app.PullSecret)
	if secret == nil {
		return nil
	}
	line := func(key string) string { return strings.TrimRight(string(secret.Data[key]), "\r\n") }
	return &agentproto.Login{Username: line(host.PullUsername), Password: line(host.PullPassword)}
}

// commandRuns returns the runs of jobs and of release commands that a machine is to make.
func commandRuns(r state.Reader, h *state.History, m *v1.Machine) (list []agentproto.Run) {
	for _, run := range state.RunningOn(r, m) {
		order := agentproto.Run{ID: run.Name, Of: run.Of.String(), Command: run.Command, Timeout: run.Timeout, AskOnly: run.Epoch != state.ClusterOf(r).Epoch}
		spec, count := &m.Spec.TemplateSpec, m.Status.Revision.Converge
		if rev := revision.WithHash(h, run.Revision); rev != nil {
			spec, count = &rev.Template.Spec, h.Converge
		} else if run.Revision != "" { // Its code has left the history.
			order.AskOnly = true
		}
		if order.App, order.Variables = spec.App, Variables(r, h, spec.App, count); spec.App == nil && spec.Config != nil {
			order.Code = new(CodeOf(spec.Config))
		}
		list = append(list, order)
	}
	return list
}

// Bundles returns the digest of each bundle that orders name.
func Bundles(o *agentproto.Orders) (digests []string) {
	for _, run := range o.DryRuns {
		digests = append(digests, run.Bundle.Digest)
	}
	for _, artifact := range o.Fetch {
		if artifact.Repository == "" {
			digests = append(digests, artifact.Digest)
		}
	}
	for _, run := range o.Runs {
		if run.Code != nil {
			digests = append(digests, run.Code.Bundle.Digest)
		} else if run.App != nil && run.App.Bundle != "" {
			digests = append(digests, run.App.Digest)
		}
	}
	return digests
}
