// Package backlog decides what each notifier is told, and keeps its backlog.
//
// News comes from Events, and from the waits that need an operator. A message
// is committed with its id before it is sent, so a new leader loses none and
// repeats one only under the same id. Sending is package courier's job.
package backlog

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var subject = plan.Subject{Kind: "notify"}

type planner struct {
	episodes episodes
	// read is the last Event considered. An outbox stores that only when it has cause to be written.
	read int
}

// Planner fills every notifier's backlog.
func Planner() plan.Planner {
	p := &planner{episodes: episodes{}}
	return plan.Planner{Kind: subject.Kind, Plan: p.plan, Concerns: p.concerns, All: func(state.Reader) []string { return []string{""} }}
}

func (p *planner) concerns(c state.Change) []plan.Subject {
	news := false
	switch record := c.Record().(type) {
	case *v1.Event:
		_, _, sent := classify(record, everyTopic)
		news = c.New != nil && (sent || slices.Contains(stops, reason.Reason(record.Reason)))
	case *v1.Notifier:
		news = true
	}
	if news || !slices.Equal(troubleReasons(c.Old), troubleReasons(c.New)) {
		return []plan.Subject{subject}
	}
	return nil
}

func (p *planner) plan(d *state.Draft, w *plan.World, _ string) (next plan.Next) {
	for _, box := range state.Outboxes.List(d) {
		if open(d, box.Name) == nil {
			for place := box.First; place < box.Next; place++ {
				state.Letters.Delete(d, state.LetterName(box.Name, place))
			}
			state.Outboxes.Delete(d, box.Name)
		}
	}
	notifiers, last := state.Notifiers.List(d), state.LastEvent(d)
	if len(notifiers) == 0 {
		return next
	}
	present := troubles(d)
	p.episodes.observe(w.Now, present)
	for _, n := range notifiers {
		if state.Outboxes.Get(d, n.Name) == nil {
			state.Outboxes.Put(d, &state.Outbox{Key: state.Key{Name: n.Name}, UID: string(n.UID), Event: last})
		}
		pass := &pass{planner: p, backlog: open(d, n.Name), w: w, next: &next}
		pass.run(present, last)
	}
	p.read = last
	return next
}

// pass is one look at one notifier.
type pass struct {
	*planner
	*backlog
	w    *plan.World
	next *plan.Next
}

func (p *pass) run(present []standing, last int) {
	var due []v1.Notification
	p.Bursts, due = release(p.Bursts, p.w.Now)
	p.send(due...)
	heard := false
	for number := max(p.Event, p.read, last-state.MaxEvents) + 1; number <= last; number++ {
		heard = p.tellEvent(state.Events.Get(p.d, state.EventName(number))) || heard
	}
	if heard || p.Generation != p.notifier.Generation { // What an earlier spec passed over stays untold.
		p.Event, p.Generation = last, p.notifier.Generation
	}
	p.tellTroubles(present)
	if lost := p.Lost; lost > 0 && p.Next-p.First < maxBacklog {
		p.Lost = 0
		p.send(p.news(v1.NotifyTrouble, v1.Ref{}, string(reason.NotificationsDropped),
			fmt.Sprintf("%s could not be delivered and did not fit the backlog; see `skein events` and `skein status`", reason.Count(int(lost), "message"))))
	}
	for _, b := range p.Bursts {
		if b.Held != nil {
			p.next.WakeBy(b.Until)
		}
	}
	p.save()
}

func (p *pass) news(kind v1.NotificationType, fleet v1.Ref, why, message string) v1.Notification {
	return v1.Notification{Type: kind, Timestamp: p.w.Now.UTC(), Data: v1.NotificationData{Fleet: fleet.Name, Kind: fleet.Kind, Reason: why, Message: message}}
}

func (p *pass) send(list ...v1.Notification) {
	for _, n := range list {
		p.push(NewID(p.w.Rand), p.w.Now, n)
	}
}

func (p *pass) sendPaced(n v1.Notification) {
	var due []v1.Notification
	p.Bursts, due = pace(p.Bursts, n)
	p.send(due...)
}

// tellEvent reports whether the notifier asks for an Event.
func (p *pass) tellEvent(e *v1.Event) bool {
	if e == nil || e.InvolvedObject == v1.RefOf(p.notifier) {
		return false
	}
	kind, why, wanted := classify(e, p.notifier.Spec.Events)
	if !wanted {
		return false
	}
	about, fleet, message := e.InvolvedObject, e.Fleet, e.Message
	if isFleet(about) {
		fleet = about
	}
	if !follows(&p.notifier.Spec, fleet) {
		return false
	}
	if about != fleet && about != state.ClusterOf(p.d).Ref() {
		message = about.String() + ": " + message
	}
	if n := p.news(kind, fleet, string(why), message); about == fleet && kind != v1.NotifyScaling {
		p.send(n) // Each step of a rollout is news of its own.
	} else {
		p.sendPaced(n)
	}
	return true
}

func (p *pass) tellTroubles(present []standing) {
	spec := &p.notifier.Spec
	wanted := func(t state.Trouble) bool {
		return slices.Contains(spec.Events, v1.TopicTrouble) && (follows(spec, t.Fleet) || reason.Frozen.Is(t.Reason))
	}
	var still []state.Trouble
	for _, t := range p.Open {
		switch {
		case !wanted(t):
		case holds(present, t) || !p.next.Passed(p.w.Now, p.episodes.endsAt(p.w, t)):
			still = append(still, t)
		default:
			p.sendPaced(p.news(v1.NotifyTroubleEnded, t.Fleet, t.Reason, "the trouble has ended"))
		}
	}
	for _, t := range present {
		if wanted(t.Trouble) && !slices.Contains(still, t.Trouble) {
			still = append(still, t.Trouble)
			p.sendPaced(p.news(v1.NotifyTrouble, t.Fleet, t.Reason, t.message))
		}
	}
	p.Open = still
}
