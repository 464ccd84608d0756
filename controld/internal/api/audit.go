package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func audit(d *state.Draft, user string, object v1.Ref, what string) {
	d.Audit(time.Now(), auditEntry(user, object, what), "")
}

// mostAnnounced is how many of one request's audit entries are Events too.
const mostAnnounced = 200

func auditAll(d *state.Draft, entries []v1.Event) {
	now := time.Now()
	for _, e := range entries[:min(len(entries), mostAnnounced)] {
		d.Audit(now, e, "")
	}
	if more := len(entries) - mostAnnounced; more > 0 {
		d.AuditQuietly(now, entries[mostAnnounced:])
		first := entries[mostAnnounced]
		d.Emit(now, v1.Event{Type: v1.EventNormal, Reason: reason.Audit, InvolvedObject: first.InvolvedObject,
			Message: fmt.Sprintf("the same request by %s changed %s, beginning with this one; `skein audit` lists them", first.User, reason.Count(more, "more object"))})
	}
}

func auditEntry(user string, object v1.Ref, what string) v1.Event {
	return v1.Event{Type: v1.EventNormal, Reason: reason.Audit, InvolvedObject: object, User: user, Message: user + " " + what}
}

// listAudit serves the audit entries that match the query, oldest first.
func listAudit(r *request) error {
	query := r.URL.Query()
	var bounds [2]time.Time
	for i, name := range []string{"since", "until"} {
		if value := query.Get(name); value != "" {
			var err error
			if bounds[i], err = time.Parse(time.RFC3339, value); err != nil {
				return refuse.BadRequest("%s must be a time like 2026-03-01T12:00:00Z, not %.40q", name, value)
			}
		}
	}
	since, until, user, object := bounds[0], bounds[1], query.Get("user"), query.Get("object")
	if !until.IsZero() && until.Before(since) {
		return refuse.BadRequest("until is before since; swap them")
	}
	kind, name, _ := strings.Cut(object, "/")
	if object != "" && (kind == "" || name == "") {
		return refuse.BadRequest("object must be KIND/NAME, such as machinedeployment/web, not %.40q", object)
	} else if resource, ok := v1.FindResource(kind); ok {
		kind = resource.Kind
	}
	list := v1.Items[*v1.Event]{Items: []*v1.Event{}}
	for _, e := range state.AuditTrail(r.view) {
		switch at := e.CreationTimestamp.Time; {
		case user != "" && e.User != user:
		case at.Before(since), !until.IsZero() && at.After(until):
		case object != "" && !e.Concerns(v1.Ref{Kind: kind, Name: name}):
		default:
			list.Items = append(list.Items, e)
		}
	}
	return reply(r, http.StatusOK, list)
}

// sign puts a user and their message on each revision that a request's writes have made current.
func sign(d *state.Draft, user, message string) {
	for _, c := range d.Changes() {
		old, _ := c.Old.(*state.History)
		written, _ := c.New.(*state.History)
		if written == nil || old != nil && old.Current().Number == written.Current().Number {
			continue
		}
		h := new(*state.Histories.Get(d, written.Name))
		h.Revisions = slices.Clone(h.Revisions)
		h.Current().User, h.Current().Message = user, message
		state.Histories.Put(d, h)
	}
}
