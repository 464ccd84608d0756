package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skein-fleet/skein/cli/internal/manifest"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// requestFlags are what apply and plan send beside the objects.
type requestFlags struct {
	prune             bool
	selector, message string
}

func (f *requestFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.prune, "prune", false, "also delete what matches -l and is not in the files")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "the `labels` of what --prune may delete, such as app=shop")
	cmd.Flags().StringVar(&f.message, "message", "", "`text` to show in the rollout's history; it starts no rollout")
}

// fillRequest completes what apply and plan send, with the flags and with the digests that the cluster knows.
func (a *app) fillRequest(ctx context.Context, c *change, f requestFlags) error {
	selector, err := labels.Parse(f.selector)
	switch {
	case err != nil:
		return fmt.Errorf("-l: %w; write a selector such as app=shop", err)
	case f.prune && selector.Empty():
		return errors.New("--prune needs -l, such as -l app=shop, to say which objects it may delete")
	case !f.prune && f.selector != "":
		return errors.New("-l only says what --prune may delete; add --prune, or remove -l")
	}
	c.request.Prune, c.request.Message = f.selector, f.message
	if !slices.ContainsFunc(c.Documents, func(d *manifest.Document) bool { return selector.Matches(labels.Set(d.Object.GetLabels())) }) {
		a.warn(fmt.Sprintf("nothing in the files matches %s, so everything that does is pruned; the files have %.300s", selector, view.Refs(c.Refs())))
	}
	if err := a.connect(); err != nil {
		return err
	}
	return c.reuseBundles(ctx, a.client)
}

func (a *app) showPruned(pruned []v1.Pruned) {
	for _, p := range pruned {
		switch {
		case p.UsedBy != "":
			a.out.Printf("%s is not pruned while %s uses it\n", p.Ref, p.UsedBy)
		case len(p.After) > 0:
			a.out.Printf("%s will be pruned%s\n", p.Ref, view.PruneCondition(p))
		case view.KindOf(p.Kind).Lingers:
			a.out.Printf("%s is being pruned\n", p.Ref)
		default:
			a.out.Printf("%s pruned\n", p.Ref)
		}
	}
}

// finishPrune waits for pruned fleets to drain, and then deletes what is no longer in use.
func (a *app) finishPrune(ctx context.Context, pruned []v1.Pruned) error {
	lingering := each.Where(pruned, func(p v1.Pruned) bool { return view.KindOf(p.Kind).Lingers && p.UsedBy == "" })
	going := each.Map(lingering, func(p v1.Pruned) v1.Ref { return p.Ref })
	if len(going) > 0 {
		if err := a.follow(ctx, newGoneGoal(going)); err != nil {
			return err
		}
	}
	for _, p := range pruned {
		var err error
		if p.UsedBy != "" {
			err = a.objects(p.Kind).Delete(ctx, p.Name, client.DeleteOptions{})
		}
		switch {
		case apierrors.IsConflict(err):
			a.warn("not pruned: " + err.Error())
		case err != nil && !apierrors.IsNotFound(err):
			return err
		case p.UsedBy != "" || slices.Contains(going, p.Ref):
			a.out.Printf("%s pruned\n", p.Ref)
		}
	}
	return nil
}
