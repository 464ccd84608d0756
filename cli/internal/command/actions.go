package command

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// action describes a command that posts one verb to one object.
type action struct {
	verb          v1.Action
	kinds         kindSet
	help, example string
	// question, with %s for the object, is asked on a terminal, below the effect.
	question string
	// force says what --force overrides, if the command has it.
	force string
	// waits is true if the command has --wait.
	waits bool
}

func (a *app) action(spec action) *cobra.Command {
	use := string(spec.verb) + " KIND/NAME"
	if len(spec.kinds) == 1 {
		use = string(spec.verb) + " machine/NAME"
	}
	cmd := a.onObject(spec.kinds, use, spec.help, spec.example, func(ctx context.Context, ref v1.Ref) error {
		return a.act(ctx, spec, ref)
	})
	if spec.force != "" {
		cmd.Flags().BoolVar(&a.options.Force, "force", false, spec.force)
	}
	if spec.question != "" {
		a.asking(cmd)
	}
	if spec.waits {
		a.waiting(cmd)
	}
	return a.previewing(cmd)
}

func (a *app) act(ctx context.Context, spec action, ref v1.Ref) error {
	if ref.Kind == v1.KindSlot {
		spec.question = "This gives %s empty volumes in place of the missing ones. Replace?"
	}
	if ref.Kind == v1.KindSecret {
		spec.question = "This gives %s, and every fleet that uses it, its earlier value. Undo?"
	}
	if spec.question != "" {
		spec.question = fmt.Sprintf(spec.question, ref)
	}
	var past rollbacks
	var result v1.ActionResult
	err := a.send(ctx, spec.question, func(ctx context.Context) (err error) {
		if past, err = a.pastRollbacks(ctx); err == nil {
			result, err = a.objects(ref.Kind).Act(ctx, ref.Name, spec.verb, a.options)
		}
		return err
	})
	if err != nil {
		return err
	}
	a.out.Printf("%s\n", result.Message)
	switch {
	case a.wait && result.Owners != nil:
		return a.awaitReady(ctx, past, result.Owners...)
	case a.wait && result.Owner.Name != "":
		return a.awaitReady(ctx, past, result.Owner)
	}
	return nil
}

var (
	convergeAction = action{
		verb: v1.ActionConverge, kinds: fleetKinds, waits: true,
		help:    "Apply the current bundle again to repair drift, and restart the application\n\nMachines move in place, maxParallel at a time, stopping at the first failure.\nIf you name one machine, it waits until the budget allows, and keeps the bundle\nand the Secrets that it has.",
		example: "  skein converge deployment/web --wait\n  skein converge machine/web-x7k2p",
		force:   "under drainFirst, drain one machine even if too few would be left available",
	}
	replaceAction = action{
		verb: v1.ActionReplace, kinds: kindSet{v1.KindMachine, v1.KindSlot}, waits: true,
		help:     "Replace a machine, or the volumes that a slot has lost\n\nThe new machine is created first, unless it needs the old one's slot or maxSurge\nis 0. A slot gets an empty volume for each that no longer exists at Linode.",
		example:  "  skein replace machine/web-x7k2p\n  skein replace slot/db-0",
		question: "This deletes the instance of %s and any data on it. Replace?",
		force:    "go ahead even if the machine is protected",
	}
	standbyAction = action{
		verb: v1.ActionStandby, kinds: machineKinds,
		help:    "Drain a machine and keep its instance\n\nThe instance is still billed. Return it to service with skein activate.",
		example: "  skein standby machine/web-x7k2p",
		force:   "go ahead even if too few machines would be left available",
	}
	activateAction = action{
		verb: v1.ActionActivate, kinds: machineKinds,
		help:    "Return a machine from standby, running its resumeSteps",
		example: "  skein activate machine/web-x7k2p",
	}
	releaseAction = action{
		verb: v1.ActionRelease, kinds: fleetKinds,
		help:     "Stop managing machines and leave their instances running\n\nSkein removes its tag. The instances keep serving, and are still billed.",
		example:  "  skein release deployment/web\n  skein release machine/web-x7k2p",
		question: "Skein will forget %s, and its instances will still be billed. Release?",
	}
)

func (a *app) notifier() *cobra.Command {
	test := a.onObject(kindSet{v1.KindNotifier}, "test NAME", `Send a test message

The leader sends it once, ahead of any backlog. It exits 1, with the cause, if
the receiver does not accept it.`, `
  skein notifier test ops`, func(ctx context.Context, ref v1.Ref) error {
		return a.act(ctx, action{verb: v1.ActionTest}, ref)
	})
	return group("notifier", "Test the notifiers that send messages to webhooks and Slack", `
  skein notifier test ops`, test)
}
