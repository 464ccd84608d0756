package api

import (
	"encoding/json"
	"maps"
	"net/http"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file answers a dry run with its effect, and holds a confirmed write to that.

func (r *request) dryRun() bool { return r.dryRunInBody || r.URL.Query().Has("dryRun") }

// trialEnv is env for a write that is only tried. It has a copy of what the leader has observed, so that it is judged as the real one would be.
func (s *Server) trialEnv(r *request) (admit.Env, error) {
	env := s.env()
	err := r.loop.Update(r.Context(), func(*state.Draft) error {
		env.World = r.loop.World().Observed()
		return nil
	})
	return env, err
}

// tryOut makes an edit on a private draft, and has the answer carry its effect.
func (s *Server) tryOut(r *request, edit func(*state.Draft, admit.Env) error) error {
	env, err := s.trialEnv(r)
	if err != nil {
		return err
	}
	whole := s.Node.Store.Draft()
	before := whole.Within(r.scope().Filter())
	if err := r.whole(whole, func(d *state.Draft) error { return edit(d, env) }); err != nil {
		return err
	}
	return s.tell(r, preview.Write{Before: before, After: whole.Within(r.scope().Filter()), Changes: whole.Changes(), Env: env})
}

// tell has the answer carry a write's effect on the fleets named, on that of the path, and on any other that it touches.
func (s *Server) tell(r *request, w preview.Write, named ...v1.Ref) error {
	if r.URL.Query().Has("fieldManager") { // kubectl diff would show the effect as a change to the object.
		return nil
	}
	catalog, err := s.catalog.seen(r, catalogLife)
	if err != nil {
		return err
	}
	if o, err := r.find(w.Before); err == nil && state.OwnerOf(w.Before, state.FleetOf(o)) != nil {
		named = append(named, state.FleetOf(o))
	}
	r.effect = new(w.Effect(catalog.Value, named...))
	return nil
}

// withEffect adds the fields of a dry run's effect to its usual answer.
func withEffect(answer any, effect *v1.Effect) map[string]json.RawMessage {
	merged := map[string]json.RawMessage{}
	for _, part := range []any{answer, effect} {
		var fields map[string]json.RawMessage
		data, _ := json.Marshal(part) // API types always marshal, as objects.
		_ = json.Unmarshal(data, &fields)
		maps.Copy(merged, fields)
	}
	return merged
}

// confirmed makes an edit in the leader's loop, and fails unless it has the effect that the request names.
func (r *request) confirmed(d *state.Draft, edit func(*state.Draft) error) error {
	id := r.URL.Query().Get("ifEffect")
	if id == "" {
		return r.whole(d, edit)
	}
	before, from := d.Within(r.scope().Filter()), len(d.Changes())
	if err := r.whole(d, edit); err != nil {
		return err
	}
	if w := (preview.Write{Before: before, After: d.Within(r.scope().Filter()), Changes: d.Changes()[from:], Env: r.env(), Earlier: r.foresight}); w.ID() != id {
		return refuse.With(http.StatusConflict, v1.EffectChanged, "something has changed since the preview, and this would now have another effect, so nothing was done; preview it again")
	}
	return nil
}
