package api

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/api/redact"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/registry"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/secretkeys"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file keeps Secrets from a planner, whose credential is given to pull requests.

const moreRights = "an operator, or a planner added with --may-run-code"

// mayRun judges a dry run whose spec is complete.
func (r *request) mayRun(in state.Reader, spec *v1.ConfigRunSpec) error {
	if !auth.MayRunCode(r.user) && !admit.Applied(in, spec) {
		return refuse.Forbidden("user %s may run only code and facts that an operator has applied to %s; this needs %s", r.user.Name, spec.Target, moreRights)
	} else if spec.Diff {
		return r.mayReadDiffs()
	}
	return nil
}

// mayReadDiffs guards the contents of files. An agent masks only the values that it has now, and only as they are.
func (r *request) mayReadDiffs() error {
	if auth.MayRunCode(r.user) {
		return nil
	}
	return refuse.Forbidden("user %s may not read diffs, which can hold Secrets; leave out --diff, which needs %s", r.user.Name, moreRights)
}

// forgetSecrets makes a planner's plan the same whether or not the Secrets in it have the stored values.
func (r *request) forgetSecrets(d *state.Draft, objects []v1.Object) {
	if auth.Includes(r.user.Role, v1.RoleOperator) {
		return
	}
	readable := func(secret, key string) bool {
		return r.user.MayRunCode && slices.ContainsFunc(state.Machines.List(r.view), func(m *v1.Machine) bool {
			return slices.ContainsFunc(secretkeys.Files(&m.Spec.TemplateSpec), func(f v1.SecretFile) bool { return f.Name == secret && (f.Key == key || secretkeys.IsWhole(f)) })
		})
	}
	r.uncompared = redact.ForgetSecrets(d, objects, readable)
}

// lookupLimit returns what says why the user may not have an image looked up. A planner chooses
// no address and no login: it gets the registries that fleets use now, each with the Secrets that they use there.
func (r *request) lookupLimit() func(*admit.Lookup) (why string) {
	if auth.Includes(r.user.Role, v1.RoleOperator) {
		return func(*admit.Lookup) string { return "" }
	}
	secrets := map[string][]string{}
	for _, fleet := range state.Fleets(r.view) {
		if app := fleet.SetSpec().Template.Spec.App; app != nil && app.Image != "" {
			host := registry.Host(app.Image)
			secrets[host] = append(secrets[host], app.PullSecret)
		}
	}
	return func(l *admit.Lookup) string {
		switch host := registry.Host(l.Image); {
		case l.PullSecret != "" && !slices.Contains(secrets[host], l.PullSecret):
			return fmt.Sprintf("a planner may send secret/%s only to a registry for which an operator has applied it", l.PullSecret)
		case secrets[host] == nil:
			return "a planner may ask only a registry that a fleet already uses"
		}
		// The stored values, or the answer would tell whether those in the request are right.
		l.Login = orders.Login(r.view, &v1.App{PullSecret: l.PullSecret})
		return ""
	}
}

// limitPlan takes out of a plan what the user may not run or see, and says so.
func (r *request) limitPlan(plan *v1.Plan, t trial) {
	const assumed = "a planner cannot compare the values of secret/%s, so the plan counts them as changed"
	for _, name := range r.uncompared {
		r.warn(fmt.Sprintf(assumed, name))
	}
	for i := range plan.Items {
		plan.Items[i].Fields = redact.HeaderValues(plan.Items[i].Fields)
	}
	for i := range plan.Owners {
		p := &plan.Owners[i]
		if p.DryRun != nil && r.mayRun(t.Before, p.DryRun) != nil {
			p.DryRun = nil
			p.Notes = append(p.Notes, "the dry run was left out, because a planner may run only code and facts that an operator has applied; it needs "+moreRights)
		}
		if note := r.imageNotes[p.Ref]; note != "" {
			p.Notes = append(p.Notes, note)
		}
		owner := state.OwnerOf(t.After, p.Ref)
		if owner == nil {
			continue
		}
		for _, name := range r.uncompared {
			if slices.ContainsFunc(secretkeys.Files(&owner.SetSpec().Template.Spec), func(f v1.SecretFile) bool { return f.Name == name }) {
				p.Notes = append(p.Notes, fmt.Sprintf(assumed, name))
			}
		}
	}
}
