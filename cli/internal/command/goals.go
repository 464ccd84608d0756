package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// watched is the objects that a goal is about. An owner's status sums up its machines' waits.
type watched []v1.Ref

func (refs watched) hint() string { return "skein describe " + refs[0].String() }

func (refs watched) sources() map[string]client.Selector {
	sources := map[string]client.Selector{}
	for _, ref := range refs {
		selector := byName(ref.Name)
		if _, twice := sources[ref.Kind]; twice {
			selector = client.Selector{}
		}
		sources[ref.Kind] = selector
	}
	return sources
}

// rollbacks holds when each rolled-back owner was rolled back.
type rollbacks map[v1.Ref]metav1.Time

// pastRollbacks is read before a change, so that an old rollback is not blamed on it.
func (a *app) pastRollbacks(ctx context.Context) (rollbacks, error) {
	past := rollbacks{}
	if !a.wait {
		return past, nil
	}
	owners, err := a.listAll(ctx, rolloutKinds, client.Selector{}, false)
	for _, o := range owners {
		if c := trueCondition(o.(v1.Owner), v1.ConditionRolledBack); c != nil {
			past[v1.RefOf(o)] = c.LastTransitionTime
		}
	}
	return past, err
}

func trueCondition(o v1.Owner, kind string) *metav1.Condition {
	if c := meta.FindStatusCondition(o.OwnerStatus().Conditions, kind); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	return nil
}

// readyGoal is reached when owners are Ready at their generation or a later one, and on their revision.
type readyGoal struct {
	owners []v1.OwnerGeneration
	past   rollbacks
	// atCanary, if not nil, lets a canary do, and gathers the owners that are at theirs.
	atCanary map[v1.Ref]bool
}

func (a *app) awaitReady(ctx context.Context, past rollbacks, owners ...v1.OwnerGeneration) error {
	if len(owners) == 0 {
		return nil
	}
	g := readyGoal{owners: owners, past: past}
	if a.until.value == "canary" {
		g.atCanary = map[v1.Ref]bool{}
	}
	lines, stop := a.releaseOutput(ctx, owners)
	err := a.followBeside(ctx, g, lines)
	stop()
	for line := range lines {
		a.out.Printf("%s\n", line)
	}
	if err != nil {
		return err
	}
	for _, o := range owners {
		if g.atCanary[o.Ref] {
			a.out.Printf("%s has its canary in place; follow it with: skein rollout status %[1]s\n", o.Ref)
			continue
		}
		a.out.Printf("%s is %s\n", o.Ref, a.out.Style(terminal.Good, "ready"))
	}
	return nil
}

func (g readyGoal) hint() string {
	if len(g.owners) > 1 {
		return "skein status"
	}
	return "skein rollout status " + g.owners[0].String()
}

func (g readyGoal) sources() map[string]client.Selector {
	return watched(each.Map(g.owners, func(o v1.OwnerGeneration) v1.Ref { return o.Ref })).sources()
}

func (g readyGoal) reached(seen mirror) (bool, error) {
	all := true
	for _, want := range g.owners {
		ready, err := g.ready(want, seen)
		if err != nil {
			return false, err
		}
		all = all && ready
	}
	return all, nil
}

func (g readyGoal) ready(want v1.OwnerGeneration, seen mirror) (bool, error) {
	o, ok := seen[want.Ref].(v1.Owner)
	if !ok || o.GetDeletionTimestamp() != nil {
		return false, fmt.Errorf("%s has been deleted, so it will not become ready", want.Ref)
	}
	status := o.OwnerStatus()
	if status.ObservedGeneration < want.Generation {
		return false, nil
	}
	if c := trueCondition(o, v1.ConditionRolledBack); c != nil {
		if at, old := g.past[want.Ref]; !old || !at.Equal(&c.LastTransitionTime) {
			return false, fmt.Errorf("%s: %s\nSee: skein rollout history %[1]s", want.Ref, c.Message)
		}
	} else {
		delete(g.past, want.Ref)
	}
	if want.Revision != 0 && status.Revision != want.Revision {
		return false, fmt.Errorf("%s: revision %d was superseded by revision %d before it was ready\nSee: skein rollout history %[1]s", want.Ref, want.Revision, status.Revision)
	}
	if delete(g.atCanary, want.Ref); trueCondition(o, v1.ConditionReady) != nil {
		return true, nil
	}
	c := meta.FindStatusCondition(status.Conditions, v1.ConditionProgressing)
	if g.atCanary != nil && hasCanary(o) && (c == nil || c.Status != metav1.ConditionFalse) {
		g.atCanary[want.Ref] = true
		return true, nil
	}
	if c != nil && c.Reason == v1.ProgressComplete && status.Rollout != nil {
		return false, fmt.Errorf("the rollout of %s has ended, but Skein may not update some of its machines:%s\nSee: skein describe %[1]s", want.Ref, otherWaits(status, ""))
	}
	if c == nil || c.Status != metav1.ConditionFalse || trueCondition(o, v1.ConditionPaused) != nil {
		return false, nil
	}
	return false, fmt.Errorf("%s has stalled (%s): %s%s\nSee: skein describe %[1]s", want.Ref, c.Reason, c.Message, otherWaits(status, c.Reason))
}

func hasCanary(o v1.Owner) bool {
	paused, rollout := trueCondition(o, v1.ConditionPaused), o.OwnerStatus().Rollout
	return paused != nil && paused.Reason == "CanaryPaused" || rollout != nil && rollout.CanaryPassed
}

// otherWaits gives a line to each wait but the one that has been told.
func otherWaits(status *v1.OwnerStatus, told string) string {
	var lines strings.Builder
	for _, w := range status.Waiting {
		if w.Reason != told {
			lines.WriteString("\n  " + note(w, w.Since.Time).Text)
		}
	}
	return lines.String()
}

func (g readyGoal) tasks(seen mirror, now time.Time) []terminal.Task {
	var tasks []terminal.Task
	for _, want := range g.owners {
		o, ok := seen[want.Ref].(v1.Owner)
		if !ok {
			continue
		}
		s, desired := o.OwnerStatus(), view.Desired(o)
		task := terminal.Task{Name: want.String(), Total: desired + int(s.DeletingReplicas), Notes: notes(o, now)}
		// Old machines that still serve are no progress, so assume that every unavailable machine is new.
		old := max(0, s.Replicas-s.DeletingReplicas-s.UpToDateReplicas)
		task.Done = min(desired, int(min(s.UpToDateReplicas, s.AvailableReplicas-old)))
		task.Summary = fmt.Sprintf("%d/%d up to date, %d available", min(int(s.UpToDateReplicas), desired), desired, s.AvailableReplicas)
		if s.DeletingReplicas > 0 {
			task.Summary += fmt.Sprintf(", %d leaving", s.DeletingReplicas)
		}
		if c := trueCondition(o, v1.ConditionPaused); c != nil && !table.Analysing(o) && !slices.ContainsFunc(s.Waiting, func(w v1.Wait) bool { return w.Reason == c.Reason }) {
			task.Notes = append(task.Notes, note(v1.Wait{Reason: c.Reason, Message: "the rollout is paused", Since: c.LastTransitionTime, Until: "you run `skein rollout resume " + want.String() + "`"}, now))
		}
		tasks = append(tasks, task)
	}
	return tasks
}

func note(w v1.Wait, now time.Time) terminal.Note {
	text := w.Reason + ": " + w.Message
	if w.Until != "" {
		text += "; until " + w.Until
	}
	return terminal.Note{Text: text, Age: "(" + table.Age(w.Since.Time, now) + ")", Trouble: w.Trouble}
}

func notes(o v1.Object, now time.Time) []terminal.Note {
	return each.Map(v1.WaitsOf(o), func(w v1.Wait) terminal.Note { return note(w, now) })
}

// goneGoal is reached when deleted objects have left the API.
type goneGoal struct {
	watched
	uids map[v1.Ref]types.UID
	// peak is the most machines that each owner was seen with.
	peak map[v1.Ref]int
}

func newGoneGoal(refs []v1.Ref) goneGoal {
	return goneGoal{watched: refs, uids: map[v1.Ref]types.UID{}, peak: map[v1.Ref]int{}}
}

// remaining leaves out an object that has been made again under the same name.
func (g goneGoal) remaining(seen mirror) []v1.Object {
	var left []v1.Object
	for _, ref := range g.watched {
		o, ok := seen[ref]
		if _, known := g.uids[ref]; !known {
			g.uids[ref] = "gone"
			if ok {
				g.uids[ref] = o.GetUID()
			}
		}
		if ok && o.GetUID() == g.uids[ref] {
			left = append(left, o)
		}
	}
	return left
}

func (g goneGoal) reached(seen mirror) (bool, error) { return len(g.remaining(seen)) == 0, nil }

func (g goneGoal) tasks(seen mirror, now time.Time) []terminal.Task {
	var tasks []terminal.Task
	for _, o := range g.remaining(seen) {
		ref := v1.RefOf(o)
		task := terminal.Task{Name: ref.String(), Total: 1, Summary: "deleting", Notes: notes(o, now)}
		if owner, ok := o.(v1.Owner); ok {
			left := int(owner.OwnerStatus().Replicas)
			g.peak[ref] = max(g.peak[ref], left)
			task.Done, task.Total, task.Summary = g.peak[ref]-left, g.peak[ref], view.Count(left, "machine")+" left"
		}
		tasks = append(tasks, task)
	}
	return tasks
}
