package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

const (
	pollRuns = 100 * time.Millisecond
	// lastWords is how long a wait that has ended gives a release command's output to arrive.
	lastWords = 5 * time.Second
)

// started returns the runs with an id that a machine was given.
func started(runs []v1.Run, id string) []v1.Run {
	return each.Where(runs, func(run v1.Run) bool { return run.ID == id && view.Started(run) })
}

// headRun says whose output follows, if the id has several runs.
func (a *app) headRun(runs []v1.Run, i int) {
	if len(runs) > 1 {
		a.log.Printf("%s\n", a.log.Style(terminal.Heading, fmt.Sprintf("%s, try %d:", runs[i].Machine, runs[i].Attempt)))
	}
}

// copyRun prints a run's output. While it follows, it outlasts the loss of a server or of the agent's connection, and repeats nothing.
func (a *app) copyRun(ctx context.Context, of v1.Ref, run v1.Run, follow bool, write func(text string)) error {
	for printed := 0; ; {
		skip := printed
		err := a.objects(of.Kind).RunOutput(ctx, of.Name, run, follow, func(e v1.LogEvent) bool {
			switch {
			case !e.Tail:
			case printed > 0:
				return true
			case e.Text == "":
				a.log.Printf("The output cannot be read from %s now, and the cluster has none of it.\n", run.Machine)
			default:
				a.log.Printf("The output cannot be read from %s now; this is its end, which the cluster has kept.\n", run.Machine)
			}
			fresh := e.Text[min(skip, len(e.Text)):]
			if skip, printed = skip-(len(e.Text)-len(fresh)), printed+len(fresh); fresh != "" {
				write(fresh)
			}
			return a.out.Err() == nil
		})
		refused := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
		if err == nil || !follow || refused || !backoff.Sleep(ctx, 5*pollRuns) {
			return err
		}
	}
}

// runLogs prints the output of a job's run, or of a release command's. With no id it is the latest.
func (a *app) runLogs(ctx context.Context, of v1.Ref, id string, follow bool) error {
	if of.Kind == v1.KindJob && follow && !a.encoded() {
		job, err := client.For[*v1.Job](a.client).Get(ctx, of.Name)
		if err != nil {
			return err
		} else if current := job.Status.Current; current != nil && cmp.Or(id, current.ID) == current.ID {
			if _, err = a.followRound(ctx, of, current.ID); ctx.Err() == nil {
				return err
			}
			return nil // Ctrl-C is one way for it to end.
		}
	}
	history, err := a.objects(of.Kind).Runs(ctx, of.Name)
	if err != nil {
		return err
	}
	wanted := id
	for _, run := range history {
		if id == "" && len(started(history, run.ID)) > 0 {
			wanted = run.ID
		}
	}
	runs := started(history, wanted)
	switch {
	case len(runs) > 0:
	case id != "":
		return fmt.Errorf("%s has no run with the id %q that started; it has %s", of, id, cmp.Or(text.Names(slices.Compact(each.Map(history[max(0, len(history)-5):], func(run v1.Run) string { return run.ID })), 5), "none"))
	default:
		a.log.Printf("%s has no run yet.\n", of)
	}
	var outputs []v1.Output
	for i, run := range runs {
		out := v1.Output{Machine: run.Machine}
		write := func(text string) { out.Text += text }
		if !a.encoded() {
			a.headRun(runs, i)
			write = func(text string) { a.out.Printf("%s", text) }
		}
		if err := a.copyRun(ctx, of, run, follow, write); errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		outputs = append(outputs, out)
	}
	return a.show(items(outputs), func() {})
}

// releaseOutput gives the lines of the release commands that a change waits for. The channel is closed soon after stop.
func (a *app) releaseOutput(ctx context.Context, owners []v1.OwnerGeneration) (_ <-chan string, stop func()) {
	lines := make(chan string)
	ctx, cancel := context.WithCancel(ctx)
	waiting, endWait := context.WithCancel(ctx)
	var readers sync.WaitGroup
	for _, o := range each.Where(owners, func(o v1.OwnerGeneration) bool { return o.Release > 0 }) {
		readers.Go(func() {
			if run, found := a.awaitRelease(ctx, waiting, o); found {
				_ = a.copyRun(ctx, o.Ref, run, true, func(text string) { // The wait itself says how it ended.
					for line := range strings.Lines(text) {
						lines <- o.Name + " | " + strings.TrimSuffix(line, "\n")
					}
				})
			}
		})
	}
	go func() {
		readers.Wait()
		<-waiting.Done()
		cancel()
		close(lines)
	}()
	return lines, func() {
		endWait()
		time.AfterFunc(lastWords, cancel)
	}
}

// awaitRelease looks once more after the wait has ended, since a quick command can start and end between two looks.
func (a *app) awaitRelease(ctx, waiting context.Context, o v1.OwnerGeneration) (v1.Run, bool) {
	for last := false; ; last = !backoff.Sleep(waiting, 2*pollRuns) {
		history, _ := a.objects(o.Kind).Runs(ctx, o.Name) // An election passes.
		run, found := each.Find(started(history, strconv.FormatInt(o.Revision, 10)), func(run v1.Run) bool { return run.Attempt == o.Release })
		if found || last {
			return run, found
		}
	}
}
