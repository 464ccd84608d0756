package command

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (a *app) scale() *cobra.Command {
	var replicas count
	cmd := a.onObject(ownerKinds, "scale KIND/NAME --replicas N", `Set the number of machines

Machines that are not ready go first, and each is drained before it is deleted.
A later apply keeps this number if its manifest leaves replicas out.`, `
  skein scale deployment/web --replicas 5 --wait`, func(ctx context.Context, ref v1.Ref) error {
		return a.scaleTo(ctx, ref, replicas.value)
	})
	cmd.Flags().Var(&replicas, "replicas", "the number of machines")
	_ = cmd.MarkFlagRequired("replicas")
	return a.previewing(a.asking(a.waiting(cmd)))
}

func (a *app) scaleTo(ctx context.Context, ref v1.Ref, replicas int32) error {
	owners := a.objects(ref.Kind)
	question := ""
	if a.interactive() {
		live, err := owners.Get(ctx, ref.Name)
		if err != nil {
			return err
		} else if int(replicas) < view.Desired(live.(v1.Owner)) {
			question = fmt.Sprintf("Scale %s down to %d?", ref, replicas)
		}
	}
	var past rollbacks
	err := a.send(ctx, question, func(ctx context.Context) (err error) {
		if past, err = a.pastRollbacks(ctx); err == nil {
			_, err = owners.Scale(ctx, ref.Name, replicas)
		}
		return err
	})
	if err != nil {
		return err
	}
	a.out.Printf("%s scaled to %d\n", ref, replicas)
	if !a.wait {
		return nil
	}
	return a.awaitCurrent(ctx, ref, past)
}

// awaitCurrent waits for an owner to be ready as it is now declared.
func (a *app) awaitCurrent(ctx context.Context, ref v1.Ref, past rollbacks) error {
	o, err := a.objects(ref.Kind).Get(ctx, ref.Name)
	if err != nil {
		return err
	}
	return a.awaitReady(ctx, past, v1.OwnerGeneration{Ref: ref, Generation: o.GetGeneration()})
}
