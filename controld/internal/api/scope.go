package api

import (
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// This file binds a scoped user. A route is closed to them until the table opens
// it. An open one reads r.view and writes through r.whole, and so meets nothing
// outside the scope. What it takes from elsewhere, it must check against r.view.

func (r *request) scope() auth.Scope { return r.user.Scope }

// run is the only way from a user's request to its route.
func (r *request) run(rt route) error {
	if r.scope() != nil && !rt.scoped {
		return r.needsWholeCluster("this")
	}
	if err := r.checkLevel(rt); err != nil {
		return err
	}
	r.view = r.view.Within(r.scope().Filter())
	return rt.handle(r)
}

func (r *request) needsWholeCluster(what string) error {
	return refuse.Forbidden("user %s has the scope %s, and %s needs a user without a scope; ask an admin", r.user.Name, r.scope(), what)
}

// draft is a private copy of the state as this user knows it.
func (s *Server) draft(r *request) *state.Draft {
	return s.Node.Store.Draft().Within(r.scope().Filter())
}
