package api

import (
	"net/http"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/backlog"
	"github.com/skein-fleet/skein/controld/internal/notify/delivery"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// testNotifier sends a message ahead of any backlog, once, and says how that went.
func (s *Server) testNotifier(r *request) error {
	target, err := r.find(r.view)
	if err != nil {
		return err
	}
	ref := v1.RefOf(target)
	n, ok := target.(*v1.Notifier)
	if !ok {
		return refuse.Conflict("test applies to a notifier, not to %s", ref)
	}
	if r.dryRun() {
		return reply(r, http.StatusOK, v1.ActionResult{Message: ref.String() + " would send a test message"})
	}
	env := s.env()
	letter := &state.Letter{ID: backlog.NewID(env.Rand), Body: v1.Notification{Type: v1.NotifyTest, Timestamp: env.Now.UTC(),
		Data: v1.NotificationData{Reason: reason.Test, Message: r.user.Name + " is testing " + ref.String()}}}
	to, failure := delivery.Resolve(r.view, &n.Spec)
	if failure == nil {
		failure = to.Post(r.Context(), letter.ID, letter.Body)
	}
	err = r.update(func(d *state.Draft) error {
		if audit(d, r.user.Name, ref, "ran test on "+ref.String()); failure == nil {
			backlog.Delivered(d, s.env().Now, n.Name, letter)
		}
		return nil
	})
	if failure != nil {
		return refuse.With(http.StatusFailedDependency, "DeliveryFailed", "%s: %s; check the receiver, and the URL in key %s of secret/%s", ref, failure, n.Spec.URL.Secret.Key, n.Spec.URL.Secret.Name)
	} else if err != nil {
		return err
	}
	return reply(r, http.StatusOK, v1.ActionResult{Message: ref.String() + " delivered a test message"})
}
