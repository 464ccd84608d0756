package command

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// errPreviewed ends a command that has printed its dry run.
const errPreviewed = exitStatus(0)

// write is one call that changes something.
type write = func(context.Context) error

// previewing adds --dry-run, and -o for its answer.
func (a *app) previewing(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.dry, "dry-run", false, "change nothing, and show the effect or the refusal; -o json gives it to a program")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("output") && !a.dry {
			return usageError(cmd, errors.New("-o applies only with --dry-run"))
		}
		return run(cmd, args)
	}
	return a.reading(cmd)
}

// send makes a write. Under --dry-run it prints the effect instead, and ends the command.
// With a question and a terminal, it first shows the effect and asks, and holds the write to that effect.
func (a *app) send(ctx context.Context, question string, w write) error {
	if a.dry {
		effect, err := a.client.Preview(ctx, w)
		if err == nil {
			err = a.show(effect, func() { view.Effect(a.out, effect) })
		}
		return orPreviewed(err)
	}
	if question != "" && a.interactive() {
		held, err := a.showEffect(ctx, w)
		if err != nil {
			return err
		}
		if err := a.confirm(ctx, "%s", question); err != nil {
			return err
		}
		w = held
	}
	return w(ctx)
}

// showEffect prints what a write would do, ahead of a question, and returns the write held to that.
func (a *app) showEffect(ctx context.Context, w write) (write, error) {
	effect, err := a.client.Preview(ctx, w)
	if _, old := errors.AsType[*client.TooOldError](err); old { // The servers are being upgraded.
		return w, nil
	} else if err != nil {
		return w, err
	}
	view.Effect(a.log, effect)
	return func(ctx context.Context) error { return w(client.IfEffect(ctx, effect.ID)) }, nil
}

// targetEffect is the dry run of one of several objects.
type targetEffect struct {
	v1.Ref
	v1.Effect
}

// previewEach is --dry-run for a command that makes one write for each object. Each is previewed as if it were the only one.
func (a *app) previewEach(ctx context.Context, refs []v1.Ref, writeOf func(v1.Ref) write) error {
	if len(refs) == 1 {
		return a.withNearest(ctx, refs[0], a.send(ctx, "", writeOf(refs[0])))
	}
	var effects []targetEffect
	var errs []error
	for _, ref := range refs {
		effect, err := a.client.Preview(ctx, writeOf(ref))
		if errs = append(errs, a.withNearest(ctx, ref, err)); err == nil {
			effects = append(effects, targetEffect{ref, effect})
		}
	}
	return orPreviewed(errors.Join(append(errs, a.show(items(effects), func() {
		for _, e := range effects {
			a.out.Printf("%s:\n", e.Ref)
			view.Effect(a.out, e.Effect)
		}
	}))...))
}

func orPreviewed(err error) error {
	if err == nil {
		return errPreviewed
	}
	return err
}
