package api

import (
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// This file limits a user who has a scope. They may call only the routes that the table
// marks as scoped. Such a route reads r.view and writes through r.whole, and both hide
// all that is outside the scope. Anything read from elsewhere must be checked against r.view.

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
