package command

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/cli/internal/manifest"
	"github.com/skein-fleet/skein/internal/validation"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) validate() *cobra.Command {
	return a.reading(a.onChange("validate -f FILE|DIR|-", `Check manifests without a server

It reports every mistake with its file, line and field. What depends on the
cluster or on Linode, such as whether a region exists, is left to plan.`, `
  skein validate -f web.yaml
  skein validate -f fleet/`, func(_ context.Context, c *change) error {
		if err := c.packBundles(); err != nil {
			return err
		}
		if problems := newVolumes(c.Documents); problems != nil {
			return problems
		}
		return a.show(items(c.Refs()), func() {
			for _, ref := range c.Refs() {
				a.out.Printf("%s is valid\n", ref)
			}
		})
	}))
}

// newVolumes takes every volume for a new one. Only a server can tell that a larger one exists already.
func newVolumes(documents []*manifest.Document) (problems manifest.Problems) {
	for _, d := range documents {
		owner, ok := d.Object.(v1.Owner)
		if !ok || v1.SlotsOf(owner) == nil {
			continue
		}
		for i, v := range v1.SlotsOf(owner).Volumes {
			if err := validation.NewVolume(field.NewPath("spec", "slots", "volumes").Index(i), v); err != nil {
				problems = append(problems, d.Problem(err.Field, err.Detail))
			}
		}
	}
	return problems
}

func (a *app) apply() *cobra.Command {
	var (
		maxDeletes count
		flags      requestFlags
	)
	cmd := a.onChange("apply -f FILE|DIR|-", `Create or change objects from manifests, all or none

A folder is read with its subfolders, less hidden ones and those that bundles
point at. On a terminal, a change that deletes or replaces machines shows its
plan and asks.

With --wait it returns when every applied owner, and every user of an applied
class or bundle, has exactly its replicas, all up to date and available. It
exits 1 if a rollout stalls or rolls back, and keeps waiting through a pause
or an analysis. With --until canary it returns once each canary is in place.`, `
  skein apply -f web.yaml --wait
  skein apply -f fleet/ --max-deletes 3 --wait --timeout 30m
  skein apply -f fleet/ --var-file production.env --var version=1.4.2 --message "Fix the cart" --prune -l app=shop`, func(ctx context.Context, c *change) error {
		if maxDeletes.set {
			c.request.MaxDeletes = new(int(maxDeletes.value))
		}
		return a.applyChange(ctx, c, flags)
	})
	flags.addTo(cmd)
	a.until.addTo(cmd, "until", "wait, but only until this point; --wait alone means ready")
	cmd.Flags().Var(&maxDeletes, "max-deletes", "refuse a change that deletes or replaces more machines than this")
	return a.previewing(a.asking(a.waiting(cmd)))
}

func (a *app) applyChange(ctx context.Context, c *change, flags requestFlags) error {
	if err := a.fillRequest(ctx, c, flags); err != nil {
		return err
	}
	approved, err := a.approve(ctx, c)
	if err != nil {
		return err
	}
	for _, digest := range slices.Sorted(maps.Values(c.bundles)) {
		if err := c.packs.upload(ctx, a.client, digest); err != nil {
			return err
		}
	}
	past, err := a.pastRollbacks(ctx)
	if err != nil {
		return err
	}
	var result v1.ApplyResult
	err = a.send(approved, "", func(ctx context.Context) (err error) {
		result, err = a.client.Apply(ctx, c.request)
		return err
	})
	if err != nil {
		return err
	}
	for _, item := range result.Items {
		a.out.Printf("%s %s\n", item.Ref, item.Action)
	}
	if a.showPruned(result.Pruned); !a.wait {
		return nil
	}
	if err := a.awaitReady(ctx, past, result.Owners...); err != nil || a.until.value == "canary" {
		return err
	}
	return a.finishPrune(ctx, result.Pruned)
}

// approve shows a destructive plan to someone at a terminal. It returns a context that holds the write to that plan.
func (a *app) approve(ctx context.Context, c *change) (context.Context, error) {
	if !a.interactive() || a.dry {
		return ctx, nil
	}
	plan, err := a.client.Plan(ctx, c.request)
	if err != nil {
		return ctx, err
	}
	totals := view.Total(plan)
	deletes := totals.Replace + totals.Delete
	if limit := c.request.MaxDeletes; limit != nil && deletes > *limit {
		return ctx, nil // the server refuses it, with the reason
	}
	// The fleet may change while the question is open.
	c.request.MaxDeletes = &deletes
	if deletes == 0 && len(plan.Pruned) == 0 {
		return ctx, nil
	}
	if view.Plan(a.log, plan, false); deletes == 0 {
		err = a.confirm(ctx, "\nThis prunes %s. Apply?", view.Count(len(plan.Pruned), "object"))
	} else {
		err = a.confirm(ctx, "\nThis deletes %s and any data on them. Apply?", view.Count(deletes, "instance"))
	}
	return client.IfEffect(ctx, plan.EffectID), err
}
