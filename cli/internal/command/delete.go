package command

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) delete() *cobra.Command {
	var (
		from    manifestFlags
		options client.DeleteOptions
	)
	cmd := newCommand("delete KIND/NAME... | -f FILE|DIR|-", `Delete objects, draining their machines first

An owner or machine stays listed until its instances are gone. A deleted
machine is replaced by its set. A class, bundle or Secret that is in use cannot
be deleted; with --wait, owners named beside it are deleted first. A fleet's slots
outlive it; deleting an empty slot deletes its volumes, address and DNS record.`, `
  skein delete deployment/web --wait
  skein delete machine/web-x7k2p --force
  skein delete -f fleet/ --wait`, between(0, many), func(ctx context.Context, args []string) error {
		refs, err := a.deleteTargets(ctx, args, from)
		if err != nil {
			return err
		}
		if err := a.connect(); err != nil {
			return err
		}
		deletes := map[v1.Ref]write{}
		for _, ref := range refs {
			deletes[ref] = func(ctx context.Context) error { return a.objects(ref.Kind).Delete(ctx, ref.Name, options) }
		}
		if a.dry {
			return a.previewEach(ctx, refs, func(ref v1.Ref) write { return deletes[ref] })
		}
		if err := a.confirmDelete(ctx, refs, deletes, options.Force); err != nil {
			return err
		}
		rounds := map[int][]v1.Ref{} // Users go before what they use.
		for _, ref := range refs {
			order := kinds.Of(ref.Kind).DeleteOrder
			rounds[order] = append(rounds[order], ref)
		}
		for _, order := range slices.Sorted(maps.Keys(rounds)) {
			if err := a.deleteAll(ctx, rounds[order], deletes); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.ValidArgsFunction = a.completeObjects(allKinds)
	from.addTo(cmd)
	cmd.Flags().BoolVar(&options.Force, "force", false, "skip drains, hooks and protection")
	return a.previewing(a.asking(a.waiting(cmd)))
}

func (a *app) deleteTargets(ctx context.Context, args []string, from manifestFlags) ([]v1.Ref, error) {
	switch {
	case len(from.files) > 0 && len(args) > 0:
		return nil, errors.New("give KIND/NAME or -f, not both; to skip the drain, write --force in full")
	case len(args) > 0:
		return allKinds.parse(args)
	case len(from.files) == 0:
		return nil, errors.New("say what to delete: KIND/NAME, or -f FILE")
	}
	set, err := a.readManifests(ctx, from)
	if err != nil {
		return nil, err
	}
	return set.Refs(), nil
}

// confirmDelete shows the effect of deleting each fleet and machine, asks once, and holds those deletes to their effects.
func (a *app) confirmDelete(ctx context.Context, refs []v1.Ref, deletes map[v1.Ref]write, force bool) error {
	if !a.interactive() {
		return nil
	}
	var names []string
	for _, ref := range refs {
		o, err := a.objects(ref.Kind).Get(ctx, ref.Name)
		if err != nil {
			return a.withNearest(ctx, ref, err)
		}
		name := ref.String()
		if loses := view.KindOf(ref.Kind).Loses; loses != nil {
			name += loses(o)
		}
		if names = append(names, name); !slices.Contains(fleetKinds, ref.Kind) { // It may be in use until an earlier delete has ended.
			continue
		}
		if deletes[ref], err = a.showEffect(ctx, deletes[ref]); err != nil && len(refs) == 1 {
			return err
		}
	}
	if force {
		return a.confirm(ctx, "Delete %s at once, without draining?", text.Names(names, 10))
	}
	return a.confirm(ctx, "Delete %s?", text.Names(names, 10))
}

// deleteAll goes on past an object that is refused, so that a repeated delete finishes the job.
func (a *app) deleteAll(ctx context.Context, refs []v1.Ref, deletes map[v1.Ref]write) error {
	var going []v1.Ref
	var errs []error
	for _, ref := range refs {
		err := deletes[ref](ctx)
		_, down := errors.AsType[*client.UnavailableError](err)
		switch {
		case down || ctx.Err() != nil:
			return errors.Join(append(errs, err, ctx.Err())...)
		case err != nil:
			errs = append(errs, a.withNearest(ctx, ref, err))
		case view.KindOf(ref.Kind).Lingers:
			a.out.Printf("%s is being deleted\n", ref)
			going = append(going, ref)
		default:
			a.out.Printf("%s deleted\n", ref)
		}
	}
	if a.wait && len(going) > 0 {
		if err := a.follow(ctx, newGoneGoal(going)); err != nil {
			return errors.Join(append(errs, err)...)
		}
		for _, ref := range going {
			a.out.Printf("%s deleted\n", ref)
		}
	}
	return errors.Join(errs...)
}
