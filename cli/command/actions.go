package command

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// action describes a command that posts one verb to one object.
type action struct {
	verb          v1.Action
	kinds         kinds
	help, example string
	// question, with %s for the object, is asked on a terminal.
	question string
	// force says what --force overrides, if the command has it.
	force string
}

func (a *app) action(spec action, options *v1.ActionRequest) *cobra.Command {
	use := string(spec.verb) + " KIND/NAME"
	if len(spec.kinds) == 1 {
		use = string(spec.verb) + " machine/NAME"
	}
	cmd := a.onObject(spec.kinds, use, spec.help, spec.example, func(ctx context.Context, ref v1.Ref) error {
		return a.act(ctx, spec, ref, *options)
	})
	if spec.force != "" {
		cmd.Flags().BoolVar(&options.Force, "force", false, spec.force)
	}
	if spec.question != "" {
		a.asking(cmd)
	}
	return cmd
}

func (a *app) act(ctx context.Context, spec action, ref v1.Ref, options v1.ActionRequest) error {
	if ref.Kind == v1.KindSlot {
		spec.question = "This gives %s empty volumes in place of the missing ones. Replace?"
	}
	if spec.question != "" && a.interactive() {
		if _, err := a.objects(ref.Kind).Get(ctx, ref.Name); err != nil {
			return err
		}
		if err := a.confirm(ctx, spec.question, ref); err != nil {
			return err
		}
	}
	past, err := a.pastRollbacks(ctx)
	if err != nil {
		return err
	}
	result, err := a.objects(ref.Kind).Act(ctx, ref.Name, spec.verb, options)
	if err != nil {
		return err
	}
	a.out.Printf("%s\n", result.Message)
	if !a.wait || result.Owner.Name == "" {
		return nil
	}
	return a.awaitReady(ctx, past, result.Owner)
}

func (a *app) rollout() *cobra.Command {
	return group("rollout", "Follow, pause, resume, restart or undo a rollout", `
  skein rollout status deployment/web
  skein rollout undo deployment/web`,
		a.rolloutStatus(), a.rolloutHistory(), a.rolloutUndo(),
		a.action(action{
			verb: v1.ActionPause, kinds: ownerKinds,
			help:    "Hold a rollout where it is\n\nScaling and healing go on.",
			example: "  skein rollout pause deployment/web",
		}, new(v1.ActionRequest)),
		a.waiting(a.action(action{
			verb: v1.ActionResume, kinds: ownerKinds,
			help:    "Go on after a pause, a canary or a stall",
			example: "  skein rollout resume deployment/web --wait",
		}, new(v1.ActionRequest))),
		a.waiting(a.action(action{
			verb: v1.ActionRestart, kinds: ownerKinds,
			help:     "Replace every machine with a new one, within the budgets",
			example:  "  skein rollout restart pool/web --wait",
			question: "This replaces every machine of %s. Restart?",
		}, new(v1.ActionRequest))))
}

func (a *app) rolloutStatus() *cobra.Command {
	return a.reading(a.timed(a.onObject(ownerKinds, "status KIND/NAME", `Follow a rollout to its end, and say what it waits for

It exits 1 if the rollout stalls or has been rolled back, and keeps waiting
through a pause. With -o json or yaml it prints the object at the end.`, `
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
		if outcome != nil {
			return outcome
		}
		return err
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
	options := new(v1.ActionRequest)
	cmd := a.action(action{
		verb: v1.ActionUndo, kinds: ownerKinds,
		help:     "Return to an earlier revision\n\nIt restores the class and the bundle as that revision pinned them. Change\nyour manifest too, or its next apply rolls forward again.",
		example:  "  skein rollout undo deployment/web\n  skein rollout undo deployment/web --to-revision 3 --wait",
		question: "This may replace the machines of %s. Undo?",
	}, options)
	cmd.Flags().Int64Var(&options.ToRevision, "to-revision", 0, "the `number` of the revision; by default, the one before")
	return a.waiting(cmd)
}

func (a *app) converge() *cobra.Command {
	return a.waiting(a.action(action{
		verb: v1.ActionConverge, kinds: fleetKinds,
		help:    "Apply the current bundle again, to repair drift\n\nMachines move in place, maxParallel at a time, stopping at the first failure.",
		example: "  skein converge deployment/web --wait\n  skein converge machine/web-x7k2p",
		force:   "under drainFirst, drain one machine even if too few would be left available",
	}, new(v1.ActionRequest)))
}

func (a *app) replace() *cobra.Command {
	return a.waiting(a.action(action{
		verb: v1.ActionReplace, kinds: kinds{v1.KindMachine, v1.KindSlot},
		help:     "Replace a machine, or the volumes that a slot has lost\n\nThe new machine is created first, unless it needs the old one's slot. A slot\ngets an empty volume for each that no longer exists at Linode.",
		example:  "  skein replace machine/web-x7k2p\n  skein replace slot/db-0",
		question: "This deletes the instance of %s and any data on it. Replace?",
		force:    "go ahead even if the machine is protected",
	}, new(v1.ActionRequest)))
}

func (a *app) standby() *cobra.Command {
	return a.action(action{
		verb: v1.ActionStandby, kinds: machineKinds,
		help:    "Drain a machine and keep its instance\n\nThe instance is still billed. Return it to service with skein activate.",
		example: "  skein standby machine/web-x7k2p",
		force:   "go ahead even if too few machines would be left available",
	}, new(v1.ActionRequest))
}

func (a *app) activate() *cobra.Command {
	return a.action(action{
		verb: v1.ActionActivate, kinds: machineKinds,
		help:    "Return a machine from standby, running its resumeSteps",
		example: "  skein activate machine/web-x7k2p",
	}, new(v1.ActionRequest))
}

func (a *app) release() *cobra.Command {
	return a.action(action{
		verb: v1.ActionRelease, kinds: fleetKinds,
		help:     "Stop managing machines and leave their instances running\n\nSkein removes its tag. The instances keep serving, and are still billed.",
		example:  "  skein release deployment/web\n  skein release machine/web-x7k2p",
		question: "Skein will forget %s, and its instances will still be billed. Release?",
	}, new(v1.ActionRequest))
}

func (a *app) adopt() *cobra.Command {
	var into string
	cmd := newCommand("adopt linode://ID --into KIND/NAME", `Take over a running instance without rebuilding it

It prints the one command to run on the instance, as root, to enrol its agent.
That command holds a secret. From then on Skein may replace or delete the
instance like any other; skein protect prevents that.`, `
  skein adopt linode://12345678 --into deployment/web`, between(1, 1), func(ctx context.Context, args []string) error {
		ids, err := instanceIDs(args)
		if err != nil {
			return err
		}
		return a.adoptAll(ctx, ids, into)
	})
	a.intoFlag(cmd, &into)
	_ = cmd.MarkFlagRequired("into")
	return cmd
}

func (a *app) intoFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "into", "", "the pool, deployment or set to adopt into, as `KIND/NAME`")
	_ = cmd.RegisterFlagCompletionFunc("into", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeObjects(ownerKinds)(cmd, nil, typed)
	})
}

func (a *app) adoptAll(ctx context.Context, ids []int, into string) error {
	ref, err := ownerKinds.parseOne([]string{into})
	if err != nil {
		return fmt.Errorf("--into: %w", err)
	}
	if err := a.connect(); err != nil {
		return err
	}
	for _, id := range ids {
		result, err := a.objects(ref.Kind).Act(ctx, ref.Name, v1.ActionAdopt, v1.ActionRequest{InstanceID: id})
		if err != nil {
			return a.withNearest(ctx, ref, err)
		}
		a.log.Printf("%s\nInstall the skein-agent package on linode://%d if it lacks it, then run this there:\n", result.Message, id)
		a.out.Printf("%s\n", result.EnrolCommand)
	}
	return nil
}

func instanceIDs(args []string) ([]int, error) {
	var ids []int
	for _, arg := range args {
		id, err := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(arg), "linode://"))
		if err != nil || id <= 0 {
			return nil, fmt.Errorf("%q is not an instance's id; write it like linode://12345678", arg)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
