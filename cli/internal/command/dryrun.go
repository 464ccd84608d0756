package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/bundle"
	"github.com/skein-fleet/skein/pkg/client"
)

type dryRunOutput struct {
	*v1.ConfigRun
	Diffs []v1.Output `json:"diffs,omitempty"`
}

func (a *app) dryRun() *cobra.Command {
	var (
		dir    string
		diff   bool
		sample count
	)
	cmd := a.onObject(fleetKinds, "dry-run KIND/NAME", `Ask machines what their configuration would change

Machines with the same outcome are grouped, rarest first. It exits 0 if all
are clean, 2 if changes are pending, and 1 if any is Failed, Busy or
Unreachable. The code really runs on each machine, in its engine's check mode.
--diff and unapplied code need an operator, or a planner with --may-run-code.`, `
  skein dry-run deployment/web
  skein dry-run pool/web --path ./puppet --sample 3 --diff`, func(ctx context.Context, ref v1.Ref) error {
		spec := v1.ConfigRunSpec{Target: ref, Sample: sample.value, Diff: diff}
		// A misspelt name is found before anything is packed or uploaded.
		if _, err := a.objects(ref.Kind).Get(ctx, ref.Name); err != nil {
			return err
		}
		local := packs{}
		defer local.close()
		if dir != "" {
			files, err := bundle.List(dir, bundle.Code)
			if err != nil {
				return fmt.Errorf("--path %s: %w", dir, err)
			}
			// Under a digest that machines know, the run finds what the bundle's setup added.
			digest, err := local.findOrAdd(ctx, a.client, files, "")
			if err != nil {
				return err
			}
			spec.Bundle = &v1.BundleSpec{Digest: digest}
		}
		run, err := a.runConfig(ctx, spec, local)
		if err != nil {
			return err
		}
		return a.showRun(ctx, run)
	})
	cmd.Flags().StringVar(&dir, "path", "", "try the unapplied code in this `folder`")
	cmd.Flags().BoolVar(&diff, "diff", false, "also fetch values and diffs, which may hold secrets, from the machines")
	cmd.Flags().Var(&sample, "sample", "ask only this many machines")
	_ = cmd.MarkFlagDirname("path")
	return a.reading(a.timed(cmd))
}

// runConfig starts a dry run and returns it once it is over.
func (a *app) runConfig(ctx context.Context, spec v1.ConfigRunSpec, local packs) (*v1.ConfigRun, error) {
	if spec.Bundle != nil {
		if err := local.upload(ctx, a.client, spec.Bundle.Digest); err != nil {
			return nil, err
		}
	}
	run := &v1.ConfigRun{Spec: spec}
	run.GenerateName = strings.TrimRight(fmt.Sprintf("%.40s", spec.Target.Name), "-") + "-"
	run, err := client.For[*v1.ConfigRun](a.client).Create(ctx, run)
	if err != nil {
		return nil, err
	}
	g := &runGoal{watched{{Kind: v1.KindConfigRun, Name: run.Name}}, run}
	err = a.follow(ctx, g)
	return g.run, err
}

func (a *app) showRun(ctx context.Context, run *v1.ConfigRun) error {
	out := dryRunOutput{ConfigRun: run}
	if run.Spec.Diff {
		out.Diffs = a.fetchDiffs(ctx, run)
	}
	err := a.show(out, func() {
		view.Run(a.out, run, a.wide())
		a.showDiffs(out.Diffs)
	})
	switch {
	case err != nil:
		return err
	case view.Failed(run):
		return runFailure(run)
	case slices.ContainsFunc(run.Status.Groups, func(g v1.ResultGroup) bool { return g.Outcome == host.OutcomePending }):
		return errPending
	}
	return nil
}

func runFailure(run *v1.ConfigRun) error {
	if run.Spec.Target.Kind == v1.KindMachine {
		return fmt.Errorf("the dry run did not succeed; `skein logs %s` shows its output", run.Spec.Target)
	}
	return fmt.Errorf("the dry run did not succeed on every machine of %s; `skein logs machine/NAME` shows one's output", run.Spec.Target)
}

// fetchDiffs asks every machine with changes, since equal changes can have different values.
func (a *app) fetchDiffs(ctx context.Context, run *v1.ConfigRun) []v1.Output {
	var diffs []v1.Output
	for _, group := range run.Status.Groups {
		if len(group.Changes) > 0 || group.Outcome == host.OutcomeFailed {
			for _, machine := range group.Machines {
				diffs = append(diffs, v1.Output{Machine: machine})
			}
		}
	}
	var requests errgroup.Group
	requests.SetLimit(8)
	for i, diff := range diffs {
		requests.Go(func() error {
			answer, err := a.client.Diff(ctx, run.Name, diff.Machine)
			if err != nil && ctx.Err() == nil {
				a.warn(fmt.Sprintf("no diff from %s: %v", diff.Machine, err))
			}
			diffs[i].Text = answer.Text
			return nil
		})
	}
	_ = requests.Wait()
	return diffs
}

func (a *app) showDiffs(diffs []v1.Output) {
	var texts []string
	machines := map[string][]string{}
	for _, diff := range diffs {
		if diff.Text != "" && machines[diff.Text] == nil {
			texts = append(texts, diff.Text)
		}
		machines[diff.Text] = append(machines[diff.Text], diff.Machine)
	}
	for _, diff := range texts {
		a.out.Printf("\n%s\n%s\n", a.out.Style(terminal.Heading, "Diff on "+text.Names(machines[diff], 5)), strings.TrimRight(diff, "\n"))
	}
}

// runGoal is reached when a ConfigRun is over.
type runGoal struct {
	watched
	run *v1.ConfigRun
}

func (g *runGoal) reached(seen mirror) (bool, error) {
	run, ok := seen[g.watched[0]].(*v1.ConfigRun)
	if !ok {
		return false, fmt.Errorf("%s was deleted before it ended", g.watched[0])
	}
	g.run = run
	return run.Status.CompletedAt != nil, nil
}

func (g *runGoal) tasks(mirror, time.Time) []terminal.Task {
	status := g.run.Status
	total, answered := int(status.Total), int(status.Total)-len(status.Pending)
	summary := fmt.Sprintf("%d/%d answered", answered, total)
	if answered > 0 && len(status.Pending) > 0 {
		summary += "; waiting for " + text.Names(status.Pending, 2)
	}
	return []terminal.Task{{Name: g.run.Spec.Target.String(), Done: answered, Total: max(total, 1), Summary: summary}}
}
