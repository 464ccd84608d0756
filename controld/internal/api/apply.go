package api

import (
	"errors"
	"net/http"
	"runtime"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/leader"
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
	t.Before = s.draft(r)
	if t.After, t.Outcome, err = s.withImages(r, c, t.Before, &env); err != nil {
		return t, err
	}
	t.Env, t.Changes = env, t.After.Changes()
	r.warn(t.Outcome.Warnings...)
	if r.scope() != nil { // What only the whole state can refuse is part of a plan too.
		if err := r.scope().ConfineTried(s.Node.Store.Draft(), func(d *state.Draft) error { _, err := c(d, env); return err }); err != nil {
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
	t, err := s.prepare(r, c)
	out := t.Outcome
	if err != nil {
		return out, err
	}
	said := make([]string, len(out.Items))
	for i := range said {
		said[i] = r.audited(out, i)
	}
	if len(t.Changes) >= leader.LargeWrite {
		runtime.GC() // Or the trial's garbage would be collected while every other write waits.
	}
	err = r.update(func(d *state.Draft) (err error) {
		w, from := preview.Write{Before: d.Fork(), After: d, Env: r.env(), Earlier: r.foresight}, len(d.Changes())
		w.Env.Digests = t.Env.Digests
		out, err = c(d, w.Env)
		if _, stale := errors.AsType[admit.Unresolved](err); stale {
			return refuse.Conflict("another write changed an image meanwhile, so nothing was done; try again")
		} else if err != nil {
			return err
		}
		w.Changes = d.Changes()[from:]
		if err := r.checkDeletes(w, out); err != nil {
			return err
		}
		var entries []v1.Event
		for i, item := range out.Items {
			if out.Before[i] != t.Outcome.Before[i] || item.Action != t.Outcome.Items[i].Action { // It has changed since the trial.
				said[i] = r.audited(out, i)
			}
			if said[i] != "" {
				entries = append(entries, auditEntry(r.user.Name, item.Ref, said[i]))
			}
		}
		for _, pruned := range out.Pruned {
			if pruned.UsedBy == "" {
				entries = append(entries, auditEntry(r.user.Name, pruned.Ref, "pruned "+pruned.String()+remark(r.message)))
			}
		}
		auditAll(d, entries)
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

// prepare does all of a write that need not hold up the leader's loop.
func (s *Server) prepare(r *request, c change) (t trial, err error) {
	env, projects := s.env(), r.maxDeletes != nil || r.URL.Query().Has("ifEffect")
	if projects {
		if env, err = s.trialEnv(r); err != nil {
			return t, err
		}
	}
	t, err = s.try(r, c, env)
	if r.warn(s.Token.Warning()); err != nil || !projects {
		return t, err
	}
	r.foresight = t.Foresee(t.Fleets(t.Outcome)...)
	t.Earlier = r.foresight
	return t, r.checkDeletes(t.Write, t.Outcome)
}

func (r *request) checkDeletes(w preview.Write, out admit.Outcome) error {
	if r.maxDeletes == nil {
		return nil
	}
	return w.CheckDeletes(out, *r.maxDeletes)
}

// audited is the audit trail's entry for one item, or is empty if nothing changed.
func (r *request) audited(out admit.Outcome, i int) string {
	if out.Items[i].Action == v1.Unchanged {
		return ""
	}
	return r.wrote(out.Items[i].Action, out.Before[i], out.After[i]) + remark(r.message)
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
	if r.maxDeletes != nil {
		t.Earlier = t.Foresee(t.Fleets(t.Outcome)...)
	}
	if err := r.checkDeletes(t.Write, t.Outcome); err != nil {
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
	r.tried = true // Write tries it first. A patch may not rely on that, since what it names can depend on the live object.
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
