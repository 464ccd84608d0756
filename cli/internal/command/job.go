package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

var jobKinds = kindSet{v1.KindJob}

func (a *app) job() *cobra.Command {
	run := a.onObject(jobKinds, "run NAME", `Start a run of a job now
It is refused while a run is under way. With --wait it shows the output, and
exits 1 unless the run succeeds.`, `
  skein job run invoices --wait`, a.runJob)
	history := a.onObject(jobKinds, "history NAME", `List a job's runs, oldest first
The machines and the retries of one run share its id.`, `
  skein job history invoices
  skein job history invoices -o json`, func(ctx context.Context, ref v1.Ref) error {
		runs, err := a.objects(ref.Kind).Runs(ctx, ref.Name)
		if err != nil {
			return err
		}
		return a.show(items(runs), func() {
			if len(runs) == 0 {
				a.log.Printf("%s has not run yet. Start it with: skein job run %s\n", ref, ref.Name)
				return
			}
			view.Runs(a.out, runs, time.Now())
		})
	})
	return group("job", "Run a job, or list its runs", `
  skein job run invoices --wait
  skein job history invoices`, a.previewing(a.waiting(run)), a.reading(history))
}

func (a *app) runJob(ctx context.Context, ref v1.Ref) error {
	var result v1.ActionResult
	err := a.send(ctx, "", func(ctx context.Context) (err error) {
		result, err = a.objects(ref.Kind).Act(ctx, ref.Name, v1.ActionRun, v1.ActionRequest{})
		return err
	})
	if err != nil {
		return err
	} else if !a.wait {
		a.out.Printf("%s\n", result.Message)
		return nil
	}
	a.log.Printf("%s\n", result.Message)
	if a.timeout.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, a.timeout.Std())
		defer cancel()
	}
	job, err := a.followRound(ctx, ref, result.Run)
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("timed out after %s; the run goes on. Follow it with: skein logs %s -f", a.timeout.Duration, ref)
	case ctx.Err() != nil:
		return fmt.Errorf("stopped watching; the run goes on. Follow it with: skein logs %s -f", ref)
	case err != nil:
		return err
	case job.Status.Last == nil || job.Status.Last.ID != result.Run:
		return fmt.Errorf("another run has taken the place of %s; see `skein job history %s`", result.Run, ref.Name)
	case job.Status.Last.Outcome != host.RunSucceeded:
		return fmt.Errorf("%s: %s", ref, job.Status.Last.Message)
	}
	a.log.Printf("run %s %s\n", result.Run, a.log.Style(terminal.Good, "succeeded"))
	return nil
}

// followRound shows the output of each run with an id as it comes, and returns the job once they have all ended.
func (a *app) followRound(ctx context.Context, ref v1.Ref, id string) (*v1.Job, error) {
	for shown, said := 0, ""; ; {
		job, err := client.For[*v1.Job](a.client).Get(ctx, ref.Name)
		var runs []v1.Run
		if err == nil {
			runs, err = a.objects(ref.Kind).Runs(ctx, ref.Name)
		}
		if err != nil {
			return nil, err
		}
		runs = started(runs, id)
		for ; shown < len(runs); shown++ {
			a.headRun(runs, shown)
			if err := a.copyRun(ctx, ref, runs[shown], true, func(text string) { a.out.Printf("%s", text) }); err != nil {
				return nil, err
			}
		}
		if current := job.Status.Current; current == nil || current.ID != id {
			return job, nil
		}
		if w, late := each.Find(job.Status.Waiting, func(w v1.Wait) bool { return w.Reason == "JobWaiting" || w.Reason == "Frozen" }); late && w.Message != said {
			said = w.Message
			a.log.Printf("%s\n", note(w, time.Now()).Text)
		}
		if !backoff.Sleep(ctx, pollRuns) {
			return nil, ctx.Err()
		}
	}
}
