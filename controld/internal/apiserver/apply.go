package apiserver

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/admit"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/names"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// change is a write of objects. It runs twice: on a private draft, to see what
// it would buy, and then for real. So it must depend on nothing but its arguments.
type change func(*state.Draft, admit.Env) (admit.Outcome, error)

func (r *request) dryRun() bool { return r.URL.Query().Has("dryRun") }

// trial tries a change and checks it against Linode, which must not hold up the leader's loop.
func (s *Server) trial(r *request, c change, env admit.Env) (before, after *state.Draft, out admit.Outcome, err error) {
	before = s.Node.Store.Draft()
	after = before.Fork()
	if out, err = c(after, env); err != nil {
		return nil, nil, out, err
	}
	purchases := admit.Purchases(before, after, out)
	if len(purchases) == 0 {
		return before, after, out, nil
	}
	r.warn(s.Boot.Warning())
	var mistakes admit.Mistakes
	for _, p := range purchases {
		if _, err := s.Boot.UserData(string(names.NewUID(env.Rand)), p.Value.UserData); err != nil {
			mistakes.Add(p.Item, field.Invalid(p.Path.Child("userData"), revision.Hidden, err.Error()))
			break
		}
	}
	catalog, err := s.catalog.get(r, catalogLife)
	if err == nil && admit.CheckCatalog(purchases, catalog) != nil { // It may be an image that was just made.
		catalog, err = s.catalog.get(r, catalogRetry)
	}
	if errors.Is(err, leader.ErrNotLeading) {
		return nil, nil, out, err
	} else if err != nil {
		r.warn("the region, type and image were not checked, because Linode could not be asked: " + err.Error())
	} else {
		mistakes = append(mistakes, admit.CheckCatalog(purchases, catalog)...)
	}
	if len(mistakes) > 0 {
		return nil, nil, out, mistakes
	}
	return before, after, out, nil
}

// write commits a change, or only tries it if the request is a dry run.
func (s *Server) write(r *request, c change) (admit.Outcome, error) {
	_, _, out, err := s.trial(r, c, s.env())
	if err != nil || r.dryRun() {
		return out, err
	}
	err = r.update(func(d *state.Draft) (err error) {
		if out, err = c(d, s.env()); err != nil {
			return err
		}
		for i, item := range out.Items {
			if item.Action != v1.Unchanged {
				audit(d, r.user.Name, item.Ref, item.Action+" "+item.String()+changedFields(out.Before[i], out.After[i]))
			}
		}
		return nil
	})
	if frozen := state.ClusterOf(r.view).Frozen; frozen != "" {
		r.warn("the cluster is frozen, so nothing happens until `skein cluster resume`: " + frozen)
	}
	return out, err
}

// changedFields names fields and not their values, which a viewer may not be allowed.
func changedFields(before, after v1.Object) string {
	if before == nil {
		return ""
	}
	var paths []string
	for _, c := range admit.Diff(before, after) {
		if c.Path == "spec.replicas" {
			c.Path += fmt.Sprintf(" %s → %s", c.Old, c.New)
		}
		paths = append(paths, c.Path)
	}
	return ": " + strings.Join(paths, ", ")
}

func (s *Server) apply(r *request) error {
	defer thrifty(r)()
	c, err := readApply(r)
	if err != nil {
		return err
	}
	out, err := s.write(r, c)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, out.ApplyResult)
}

func (s *Server) plan(r *request) error {
	defer thrifty(r)()
	c, err := readApply(r)
	if err != nil {
		return err
	}
	env := s.env()
	env.DryRun = true
	before, after, out, err := s.trial(r, c, env)
	if err != nil {
		return err
	}
	catalog, err := s.catalog.get(r, catalogLife)
	if errors.Is(err, leader.ErrNotLeading) {
		return err
	} else if catalog == nil {
		r.warn("costs are left out, because Linode could not be asked: " + err.Error())
	}
	return reply(r, http.StatusOK, admit.Preview(before, after, env, out, catalog))
}
