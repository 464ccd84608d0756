package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

const redrawEvery = 250 * time.Millisecond

// mirror holds the watched objects as last seen.
type mirror map[v1.Ref]v1.Object

// goal is something to wait for.
type goal interface {
	// sources gives the selector of each kind to watch.
	sources() map[string]client.Selector
	// reached is asked after every change, and as time passes. An error ends the wait.
	reached(mirror) (bool, error)
	tasks(mirror, time.Time) []terminal.Task
	// hint is the command that shows how the work goes on.
	hint() string
}

type update struct {
	client.Change[v1.Object]
	err error
}

// follow shows progress until g is reached, fails, or the operator stops looking.
func (a *app) follow(ctx context.Context, g goal) error { return a.followBeside(ctx, g, nil) }

// followBeside is follow, with lines of output to print above the progress.
func (a *app) followBeside(ctx context.Context, g goal, lines <-chan string) error {
	var deadline <-chan time.Time
	if a.timeout.Duration > 0 {
		a.deadline = cmp.Or(a.deadline, time.Now().Add(a.timeout.Std()))
		deadline = time.After(time.Until(a.deadline))
	}
	sources := g.sources()
	updates, stop := a.watchAll(ctx, sources)
	defer stop()
	progress := a.log.Progress()
	defer progress.Clear()
	redraw := time.NewTicker(redrawEvery)
	defer redraw.Stop()

	seen, unsynced := mirror{}, len(sources)
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped watching; the work goes on. Follow it with: %s", g.hint())
		case <-deadline:
			return fmt.Errorf("timed out after %s; the work goes on. Follow it with: %s%s", a.timeout.Duration, g.hint(), pendingText(g, seen, unsynced))
		case line, open := <-lines:
			if progress.Clear(); open {
				a.out.Printf("%s\n", line)
			}
		case now := <-redraw.C:
			if unsynced > 0 {
				continue
			} else if done, err := g.reached(seen); done || err != nil {
				return err
			}
			progress.Show(g.tasks(seen, now)...)
		case u := <-updates:
			switch {
			case errors.Is(u.err, context.Canceled):
				continue
			case u.err != nil:
				return fmt.Errorf("%w\nThe work goes on when the servers return. Follow it with: %s", u.err, g.hint())
			case u.Type == client.Synced:
				unsynced--
			case u.Type == client.Deleted:
				delete(seen, v1.RefOf(u.Object))
			default:
				seen[v1.RefOf(u.Object)] = u.Object
			}
			if unsynced > 0 {
				continue
			}
			if done, err := g.reached(seen); done || err != nil {
				return err
			}
		}
	}
}

// pendingText says what a wait was still waiting for, since its bars are erased.
func pendingText(g goal, seen mirror, unsynced int) string {
	if unsynced > 0 {
		return "\n  the cluster had not answered yet"
	}
	var text string
	for _, task := range g.tasks(seen, time.Now()) {
		text += "\n  " + task.Name + ": " + task.Summary
		for _, note := range task.Notes {
			text += "\n    " + note.Text
		}
	}
	return text
}

func (a *app) watchAll(ctx context.Context, sources map[string]client.Selector) (_ <-chan update, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	updates := make(chan update)
	var wg sync.WaitGroup
	for kind, selector := range sources {
		wg.Go(func() {
			for change, err := range a.objects(kind).Watch(ctx, selector) {
				select {
				case updates <- update{change, err}:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	return updates, func() {
		cancel()
		wg.Wait()
	}
}

func byName(name string) client.Selector { return client.Selector{Fields: "metadata.name=" + name} }
