package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/notify/backlog"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// subscribe adds a notifier with a receiver. Through every fault, the receiver must
// hear of each trouble that lasts, and an id must never stand for two messages.
func (w *world) subscribe() {
	n := &v1.Notifier{TypeMeta: v1.TypeOf(v1.KindNotifier), ObjectMeta: metav1.ObjectMeta{Name: "ops", UID: "ops"}}
	n.Spec.Events = []v1.Topic{v1.TopicTrouble, v1.TopicRollouts, v1.TopicScaling}
	byID, open := map[string]string{}, map[state.Trouble]bool{}
	w.history.heard = open
	receive := func(d *state.Draft) error {
		if state.Notifiers.Get(d, n.Name) == nil {
			state.Notifiers.Put(d, new(*n))
		}
		for l := backlog.Head(d, n.Name); l != nil; l = backlog.Head(d, n.Name) {
			words, data := fmt.Sprint(l.Body), l.Body.Data
			if earlier, again := byID[l.ID]; again && earlier != words {
				panic(violation("one id stands for " + earlier + " and " + words))
			} else if !again && (l.Body.Type == v1.NotifyTrouble || l.Body.Type == v1.NotifyTroubleEnded) {
				for _, fleet := range append(slices.Clip(data.Fleets), data.Fleet) {
					open[state.Trouble{About: v1.Ref{Name: fleet}, Reason: data.Reason}] = l.Body.Type == v1.NotifyTrouble
					w.touch(fleet + " " + data.Reason)
				}
				w.history.narrate("ops hears %s %s of %q: %s", l.Body.Type, data.Reason, data.Fleet, data.Message)
			}
			byID[l.ID] = words
			backlog.Delivered(d, w.now, n.Name, l)
		}
		return nil
	}
	// untold has when each trouble was first seen without word of it.
	untold := map[state.Trouble]time.Time{}
	w.every(2*heartbeat, func() {
		w.submit(receive, func(error) {})
		before := untold
		if untold = map[state.Trouble]time.Time{}; w.leader == nil || w.checks.deposed {
			return
		}
		for _, o := range state.Fleets(w.store.View()) {
			for _, wait := range o.OwnerStatus().Waiting {
				t := state.Trouble{About: v1.Ref{Name: o.GetName()}, Reason: wait.Reason}
				if trouble.RuleOf(wait.Reason).Shared {
					t.About.Name = ""
				}
				if !wait.Trouble || open[t] || w.forgotten[t.About.Name+" "+wait.Reason] {
					continue
				}
				if untold[t] = cmp.Or(before[t], w.now); w.now.Sub(untold[t]) > 2*time.Minute {
					panic(violation(o.GetName() + " has trouble of which nobody was told: " + wait.Reason))
				}
			}
		}
	})
}
