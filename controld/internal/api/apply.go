package api

import (
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// change is a write of objects. It runs twice: on a private draft, to see what
// it would buy, and then for real. So it must depend on nothing but its arguments.
type change func(*state.Draft, admit.Env) (admit.Outcome, error)

// trial is a change that was made on a private draft, and found sound.
type trial struct {
	preview.Write
	Outcome admit.Outcome
	// facts is nil if the change gave no cause to ask Linode.
	facts *preflight.Facts
}

// try checks a change against Linode, which must not hold up the leader's loop.
func (s *Server) try(r *request, c change, env admit.Env) (t trial, err error) {
	t.Env, t.Before = env, s.draft(r)
	t.After = t.Before.Fork()
	if t.Outcome, err = c(t.After, env); err != nil {
		return t, err
	}
	t.Changes = t.After.Changes()
	r.warn(t.Outcome.Warnings...)
	if r.scope() != nil { // What only the whole state can refuse is part of a plan too.
		if err := r.scope().Confine(s.Node.Store.Draft(), func(d *state.Draft) error { _, err := c(d, env); return err }); err != nil {
			return t, err
		}
	}
	purchases := purchasesOf(t.Before, t.After, t.Outcome)
	if len(purchases) == 0 {
		return t, nil
	}
	r.warn(s.Boot.Warning())
	for _, p := range purchases {
		if p.Running != nil {
			continue
		}
		warning, err := s.Boot.CheckUserData(string(names.NewUID(env.Rand)), p.Value.UserData)
		if r.warn(warning); err != nil {
			return t, refuse.Mistakes{{Item: p.Item, Err: field.Invalid(p.Path.Child("userData"), revision.Hidden, err.Error())}}
		}
	}
	values := each.Map(purchases, func(p purchase) *v1.Linode { return p.Value })
	if t.facts, err = s.askLinode(r, preflight.Ask(values...)); err != nil {
		return t, err
	}
	mistakes, warnings := checkPurchases(purchases, *t.facts)
	if len(mistakes) > 0 && t.facts.Catalog.Known() { // It may be an image that was just made.
		if t.facts.Catalog, err = s.catalog.seen(r, catalogRetry); err != nil {
			return t, err
		}
		mistakes, warnings = checkPurchases(purchases, *t.facts)
	}
	if r.warn(warnings...); len(mistakes) > 0 {
		return t, mistakes
	}
	return t, nil
}

// write commits a change, or only tries it if the request is a dry run.
func (s *Server) write(r *request, c change) (admit.Outcome, error) {
	if r.dryRun() {
		return s.rehearse(r, c)
	}
	t, err := s.try(r, c, s.env())
	r.warn(s.Token.Warning())
	out := t.Outcome
	if err != nil {
		return out, err
	}
	err = r.update(func(d *state.Draft) (err error) {
		if out, err = c(d, r.env()); err != nil {
			return err
		}
		for i, item := range out.Items {
			if item.Action != v1.Unchanged {
				audit(d, r.user.Name, item.Ref, r.wrote(item.Action, out.Before[i], out.After[i])+remark(r.message))
			}
		}
		for _, pruned := range out.Pruned {
			if pruned.UsedBy == "" {
				audit(d, r.user.Name, pruned.Ref, "pruned "+pruned.String()+remark(r.message))
			}
		}
		return nil
	})
	// An unchanged class or bundle lists every fleet that uses it.
	out.Owners = slices.DeleteFunc(out.Owners, func(o v1.OwnerGeneration) bool {
		return r.scope() != nil && !r.scope().Reaches(s.Node.Store.View(), o.Ref)
	})
	if frozen := state.ClusterOf(r.view).Frozen; frozen != "" {
		r.warn(preview.FrozenNote + ": " + frozen)
	}
	return out, err
}

func (s *Server) rehearse(r *request, c change) (admit.Outcome, error) {
	env, err := s.trialEnv(r)
	if err != nil {
		return admit.Outcome{}, err
	}
	t, err := s.try(r, c, env)
	if r.warn(s.Token.Warning()); err != nil {
		return t.Outcome, err
	}
	return t.Outcome, s.tell(r, t.Write, t.Fleets(t.Outcome)...)
}

func remark(message string) string {
	if message == "" {
		return ""
	}
	return " (" + message + ")"
}

func (s *Server) apply(r *request, c change) error {
	out, err := s.write(r, c)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, out.ApplyResult)
}

func (s *Server) plan(r *request, c change) error {
	env, err := s.trialEnv(r)
	if err != nil {
		return err
	}
	env.DryRun = true
	t, err := s.try(r, c, env)
	if err == nil && t.facts == nil {
		t.facts, err = s.askLinode(r, nil)
	}
	if r.warn(s.Token.Warning()); err != nil {
		return err
	}
	catalog, account := t.facts.Catalog.Value, cloud.Account{}
	if t.facts.Survey.Known() {
		account = t.facts.Survey.Value.Account
	}
	if catalog == nil {
		r.warn("costs are left out, because Linode could not be asked: " + t.facts.Catalog.Err.Reason)
	}
	plan := t.Plan(t.Outcome, catalog)
	preview.NoteAccount(&plan, t.After, catalog, account)
	r.limitPlan(&plan, t)
	return reply(r, http.StatusOK, plan)
}
