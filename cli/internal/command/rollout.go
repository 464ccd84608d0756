package command

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (a *app) rollout() *cobra.Command {
	return group("rollout", "Follow, pause, resume, restart or undo a rollout", `
  skein rollout status deployment/web
  skein rollout undo deployment/web`,
		a.rolloutStatus(), a.rolloutHistory(), a.rolloutUndo(),
		a.action(action{
			verb: v1.ActionPause, kinds: ownerKinds,
			help:    "Pause a rollout\n\nScaling, and the replacement of unhealthy machines, continue.",
			example: "  skein rollout pause deployment/web",
		}),
		a.action(action{
			verb: v1.ActionResume, kinds: ownerKinds, waits: true,
			help:    "Continue a rollout after a pause, a canary or a stall",
			example: "  skein rollout resume deployment/web --wait",
		}),
		a.action(action{
			verb: v1.ActionRestart, kinds: ownerKinds, waits: true,
			help:     "Replace every machine with a new one, within the budgets",
			example:  "  skein rollout restart pool/web --wait",
			question: "Restart %s?",
		}))
}

func (a *app) rolloutStatus() *cobra.Command {
	return a.reading(a.timed(a.onObject(ownerKinds, "status KIND/NAME", `Follow a rollout to its end, and say what it waits for

It exits 1 if the rollout stalls, or was rolled back and no manifest has been
applied since. It keeps waiting through a pause. With -o json or yaml it prints the object at the end.`, `
  skein rollout status deployment/web --timeout 30m`, func(ctx context.Context, ref v1.Ref) error {
		if !a.encoded() {
			return a.awaitCurrent(ctx, ref, rollbacks{})
		}
		o, err := a.objects(ref.Kind).Get(ctx, ref.Name)
		if err != nil {
			return err
		}
		outcome := a.follow(ctx, readyGoal{owners: []v1.OwnerGeneration{{Ref: ref, Generation: o.GetGeneration()}}})
		if o, err = a.objects(ref.Kind).Stale().Get(ctx, ref.Name); err == nil {
			err = a.encode(o)
		}
		return cmp.Or(outcome, err)
	})))
}

func (a *app) rolloutHistory() *cobra.Command {
	return a.reading(a.onObject(ownerKinds, "history KIND/NAME", "List the revisions, and what changed in each", `
  skein rollout history deployment/web`, func(ctx context.Context, ref v1.Ref) error {
		revisions, err := a.objects(ref.Kind).Revisions(ctx, ref.Name)
		if err != nil {
			return err
		}
		return a.show(items(revisions), func() { view.History(a.out, revisions, time.Now()) })
	}))
}

func (a *app) rolloutUndo() *cobra.Command {
	cmd := a.action(action{
		verb: v1.ActionUndo, kinds: append(slices.Clone(ownerKinds), v1.KindSecret), waits: true,
		help:     "Return to an earlier revision, or to a Secret's earlier value\n\nIt restores the class and the bundle as that revision pinned them. A Secret\ngets the value that last rolled out before its current one. Change your\nmanifest too, or its next apply rolls forward again.",
		example:  "  skein rollout undo deployment/web\n  skein rollout undo deployment/web --to-revision 3 --wait\n  skein rollout undo secret/db --wait",
		question: "Undo %s?",
	})
	cmd.Flags().Int64Var(&a.options.ToRevision, "to-revision", 0, "the `number` of the revision; by default, the one before")
	return cmd
}
