package command

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type planOutput struct {
	v1.Plan
	DryRuns []*v1.ConfigRun `json:"dryRuns,omitempty"`
}

type planOptions struct {
	detailed, skipDryRuns bool
	sample                count
	requestFlags
}

func (a *app) plan() *cobra.Command {
	var options planOptions
	cmd := a.onChange("plan -f FILE|DIR|-", `Show what an apply would do, and what it would cost

It lists the changed fields, the machines that would be created, replaced,
changed in place or deleted, the peak count and the monthly cost. For changed
configuration it also asks the real machines for a dry run, and exits 1 if one
fails. A planner without --may-run-code gets no dry run of code or facts that no
operator has applied. Nothing is applied.`, `
  skein plan -f web.yaml
  skein plan -f fleet/ --prune -l app=shop -o markdown
  skein plan -f fleet/ --sample 5 --detailed-exitcode -o json`, func(ctx context.Context, c *change) error {
		return a.planChange(ctx, c, options)
	})
	options.addTo(cmd)
	cmd.Flags().BoolVar(&options.detailed, "detailed-exitcode", false, "exit 2 if there are changes")
	cmd.Flags().BoolVar(&options.skipDryRuns, "no-dry-run", false, "do not try changed configuration on machines")
	cmd.Flags().Var(&options.sample, "sample", "dry-run on only this many machines of each owner")
	return a.reading(a.timed(cmd), "markdown")
}

func (a *app) planChange(ctx context.Context, c *change, options planOptions) error {
	if err := a.fillRequest(ctx, c, options.requestFlags); err != nil {
		return err
	}
	plan, err := a.client.Plan(ctx, c.request)
	if err != nil {
		return err
	}
	markdown := a.output.value == "markdown"
	drawn := !a.encoded() && !markdown
	if drawn {
		view.Plan(a.out, plan, a.wide())
	}
	out := planOutput{Plan: plan}
	for _, owner := range plan.Owners {
		if owner.DryRun == nil || options.skipDryRuns {
			continue
		}
		spec := *owner.DryRun
		spec.Sample = options.sample.value
		run, err := a.runConfig(ctx, spec, c.packs)
		if err != nil {
			return err
		}
		out.DryRuns = append(out.DryRuns, run)
		if drawn {
			a.out.Printf("\n%s\n", a.out.Style(terminal.Heading, "Dry run on "+owner.String()))
			view.Run(a.out, run, a.wide())
		}
	}
	if markdown {
		view.Markdown(a.out, plan, out.DryRuns, options.message)
	} else if a.encoded() {
		if err := a.encode(out); err != nil {
			return err
		}
	}
	if run, failed := each.Find(out.DryRuns, view.Failed); failed {
		return runFailure(run)
	}
	if options.detailed && view.Total(plan) != (view.Totals{}) {
		return errPending
	}
	return nil
}
