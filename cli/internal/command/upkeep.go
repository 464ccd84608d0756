package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) reboot() *cobra.Command {
	cmd := a.onObject(fleetKinds, "reboot KIND/NAME", `Drain and reboot machines, within the budget

Each machine is drained, rebooted by Linode and returned to service, and counts
against the budget until then. So machines that do not come back stop the
reboots. With maxUnavailable 0, an extra machine stands in meanwhile.`, `
  skein reboot deployment/web --wait
  skein reboot deployment/web --cancel
  skein reboot machine/web-x7k2p --force`, func(ctx context.Context, ref v1.Ref) error {
		return a.orderUpkeep(ctx, v1.ActionReboot, v1.ChoreReboot, ref)
	})
	cmd.Flags().BoolVar(&a.options.Cancel, "cancel", false, "start no more reboots; a machine that has not come back is then treated as unhealthy")
	cmd.Flags().BoolVar(&a.options.Force, "force", false, "reboot one machine now, without a drain, and ignoring the budget")
	return a.previewing(a.waiting(a.asking(cmd)))
}

func (a *app) agents() *cobra.Command {
	upgrade := newCommand("upgrade [KIND/NAME]", `Install the servers' agent package on machines, within the budget

Workloads keep running. If a new agent does not connect, its machine puts the
former one back, and the fleet's upgrade stops. With no object it upgrades every
fleet. It exits 1 if it has to skip a machine.`, `
  skein agents upgrade deployment/web --wait
  skein agents upgrade`, between(0, 2), a.online(func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			ref, err := fleetKinds.parseOne(args)
			if err != nil {
				return err
			}
			return a.withNearest(ctx, ref, a.orderUpkeep(ctx, v1.ActionUpgradeAgents, v1.ChoreUpgrade, ref))
		}
		owners, err := a.listAll(ctx, ownerKinds, client.Selector{}, false)
		if err != nil {
			return err
		}
		fleets := each.Where(owners, func(o v1.Object) bool { return len(o.GetOwnerReferences()) == 0 && o.GetDeletionTimestamp() == nil })
		if len(fleets) == 0 {
			a.log.Printf("There are no fleets.\n")
		}
		return a.orderUpkeep(ctx, v1.ActionUpgradeAgents, v1.ChoreUpgrade, each.Map(fleets, v1.RefOf)...)
	}))
	upgrade.ValidArgsFunction = a.completeObjects(fleetKinds)
	upgrade.Flags().BoolVar(&a.options.Cancel, "cancel", false, "start no more upgrades")
	return group("agents", "Upgrade the machines' agents", "  skein agents upgrade --wait", a.previewing(a.waiting(upgrade)))
}

// orderUpkeep orders a chore on each target, and then waits for each.
func (a *app) orderUpkeep(ctx context.Context, verb v1.Action, chore v1.Chore, targets ...v1.Ref) error {
	var result v1.ActionResult
	order := func(target v1.Ref) write {
		return func(ctx context.Context) (err error) {
			result, err = a.objects(target.Kind).Act(ctx, target.Name, verb, a.options)
			return err
		}
	}
	if a.dry {
		return a.previewEach(ctx, targets, order)
	}
	var goals []*choreGoal
	var skipped []string
	for _, target := range targets {
		question := ""
		if verb == v1.ActionReboot && !a.options.Cancel {
			question = fmt.Sprintf("Reboot %s?", target)
		}
		if err := a.send(ctx, question, order(target)); err != nil {
			return err
		}
		a.out.Printf("%s\n", result.Message)
		skipped = append(skipped, result.Skipped...)
		goals = append(goals, &choreGoal{chore: chore, target: target, fleet: result.Owner.Ref, cancelling: a.options.Cancel, before: map[string]string{}, backAt: map[string]time.Time{}})
	}
	var failures []error
	if len(skipped) > 0 {
		failures = append(failures, fmt.Errorf("skipped %s", strings.Join(skipped, "\nskipped ")))
	}
	for _, g := range goals {
		if a.wait && ctx.Err() == nil {
			failures = append(failures, a.awaitChore(ctx, g))
		}
	}
	return errors.Join(failures...)
}

func (a *app) awaitChore(ctx context.Context, g *choreGoal) error {
	if err := a.follow(ctx, g); err != nil || g.cancelling {
		return err
	}
	// The watches of two kinds keep no order between them, so the fleet is asked afresh.
	o, err := a.objects(g.fleet.Kind).Get(ctx, g.fleet.Name)
	if err != nil {
		return err
	}
	if stop := o.(v1.Owner).OwnerStatus().UpgradeStop; stop != nil && g.chore == v1.ChoreUpgrade {
		return fmt.Errorf("%s: %s", g.fleet, stop.Message)
	} else if len(g.dropped) > 0 {
		return fmt.Errorf("%s: the order was cancelled for %s", g.target, text.Names(g.dropped, 5))
	}
	a.out.Printf("%s is %s\n", g.target, a.out.Style(terminal.Good, "done"))
	return nil
}
