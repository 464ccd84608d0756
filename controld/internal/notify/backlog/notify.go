// Package backlog decides what each notifier is told, and keeps its backlog.
//
// News comes from Events, and from the ledger of trouble. A message
// is committed with its id before it is sent, so a new leader loses none and
// repeats one only under the same id. Sending is package courier's job.
package backlog

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Subject is the one subject that Planner plans.
var Subject = plan.Subject{Kind: "notify"}

type planner struct {
	ledger *trouble.Ledger
	// read is the last Event considered. An outbox stores that only when it has cause to be written.
	read int
}

// Planner fills every notifier's backlog. The ledger must wake Subject.
func Planner(ledger *trouble.Ledger) plan.Planner {
	p := &planner{ledger: ledger}
	return plan.Planner{Kind: Subject.Kind, Plan: p.plan, Concerns: p.concerns, All: func(state.Reader) []string { return []string{""} }}
}

func (*planner) concerns(c state.Change) []plan.Subject {
	news := false
	switch record := c.Record().(type) {
	case *v1.Event:
		_, sent := classify(record, everyTopic)
		news = c.New != nil && (sent || trouble.RuleOf(record.Reason).Stops)
	case *v1.Notifier:
		news = true
	}
	if news {
		return []plan.Subject{Subject}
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
	notifiers, last, ended := state.Notifiers.List(d), state.LastEvent(d), p.ledger.TakeEnded()
	if len(notifiers) == 0 {
		return next
	}
	standing := p.ledger.Standing()
	for _, n := range notifiers {
		if state.Outboxes.Get(d, n.Name) == nil {
			state.Outboxes.Put(d, &state.Outbox{Key: state.Key{Name: n.Name}, UID: string(n.UID), Event: last})
		}
		pass := &pass{planner: p, backlog: open(d, n.Name), w: w, next: &next}
		pass.run(standing, ended, last)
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

func (p *pass) run(standing []state.Trouble, ended map[state.Trouble]string, last int) {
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
	p.tellTroubles(standing, ended)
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

func (p *pass) news(kind v1.NotificationType, about v1.Ref, why, message string) v1.Notification {
	fleet := fleetIn(about)
	data := v1.NotificationData{Fleet: fleet.Name, Kind: fleet.Kind, Reason: why, Message: message}
	if about != fleet {
		data.Object = about.String()
	}
	return v1.Notification{Type: kind, Timestamp: p.w.Now.UTC(), Data: data}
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
	kind, wanted := classify(e, p.notifier.Spec.Events)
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
	// The ledger tells of the first rollback, say. Only one more while that stands is news here.
	if kind == v1.NotifyTrouble && trouble.RuleOf(e.Reason).Pace == trouble.Decided && !slices.Contains(p.Open, state.Trouble{About: fleet, Reason: e.Reason}) {
		return true
	}
	if about != fleet && about != state.ClusterOf(p.d).Ref() {
		message = about.String() + ": " + message
	}
	if n := p.news(kind, fleet, e.Reason, message); about == fleet && kind != v1.NotifyScaling {
		p.send(n) // Each step of a rollout is news of its own.
	} else {
		p.sendPaced(n)
	}
	return true
}
