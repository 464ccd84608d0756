package api

import (
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func audit(d *state.Draft, user string, object v1.Ref, what string) {
	d.Audit(time.Now(), auditEntry(user, object, what), "")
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
				return badOption("%s must be a time like 2026-03-01T12:00:00Z, not %.40q", name, value)
			}
		}
	}
	since, until, user, object := bounds[0], bounds[1], query.Get("user"), query.Get("object")
	if !until.IsZero() && until.Before(since) {
		return badOption("until is before since; swap them")
	}
	if kind, name, _ := strings.Cut(object, "/"); object != "" && (kind == "" || name == "") {
		return badOption("object must be KIND/NAME, such as machinedeployment/web, not %.40q", object)
	} else if resource, ok := v1.FindResource(kind); ok {
		object = v1.Ref{Kind: resource.Kind, Name: name}.String()
	}
	list := v1.Items[*v1.Event]{Items: []*v1.Event{}}
	for _, e := range state.AuditTrail(r.view) {
		switch at := e.CreationTimestamp.Time; {
		case user != "" && e.User != user:
		case at.Before(since), !until.IsZero() && at.After(until):
		case object != "" && e.InvolvedObject.String() != object && e.Fleet.String() != object:
		default:
			list.Items = append(list.Items, e)
		}
	}
	return reply(r, http.StatusOK, list)
}

// inlineCommand is how format 2 stores an exec's command: in the message, up to the last place where its machines may begin.
var inlineCommand = regexp.MustCompile(`^(\S+ ran exec) \[(?:.*( on \d+ machines?: )|.*)`)

// withoutCommand hides the command in an Event that was stored in format 2. Later ones have none.
func withoutCommand(e *v1.Event) *v1.Event {
	e = new(*e)
	if e.User != "" {
		e.Message = inlineCommand.ReplaceAllString(e.Message, "$1$2")
	}
	return e
}
