package linodesim

import (
	"encoding/json"
	"io"
	"net/http"
	"time"
)

// object is a JSON object that is too rarely sent to deserve a struct.
type object map[string]any

// reply is an answer that shares no memory with the Sim's state, so that it
// can be encoded without the lock. The zero value drops the connection; from
// a check, it means that nothing is wrong.
type reply struct {
	status  int
	body    any
	html    string
	hang    bool
	applied <-chan struct{} // closes once the backend has seen the change
}

func (r reply) refused() bool { return r.status >= http.StatusBadRequest }

func (r reply) write(w http.ResponseWriter) {
	if r.status == 0 {
		panic(http.ErrAbortHandler) // net/http closes the connection quietly
	}
	if r.html != "" {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(r.status)
		_, _ = io.WriteString(w, r.html)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_ = json.NewEncoder(w).Encode(r.body) // fails only when the client has left
}

func ok(body any) reply { return reply{status: http.StatusOK, body: body} }

func failure(status int, field, reason string) reply {
	item := object{"reason": reason}
	if field != "" {
		item["field"] = field
	}
	return reply{status: status, body: object{"errors": []object{item}}}
}

func invalid(field, reason string) reply { return failure(http.StatusBadRequest, field, reason) }

func notFound() reply { return failure(http.StatusNotFound, "", "Not found") }

func badToken() reply { return failure(http.StatusUnauthorized, "", "Invalid Token") }

func missingScope() reply {
	return failure(http.StatusUnauthorized, "", "Your OAuth token is not authorized to use this endpoint.")
}

func forbidden() reply { return failure(http.StatusForbidden, "", "Unauthorized") }

func tooManyRequests() reply { return failure(http.StatusTooManyRequests, "", "Too many requests") }

func busy() reply { return invalid("", "Linode busy.") }

func (s *Sim) accountLimit() reply {
	return s.reworded(
		invalid("", "Account Limit reached. Please open a support ticket."),
		invalid("", "You've reached a limit for the number of active services on your account."))
}

func (s *Sim) noCapacity() reply {
	return s.reworded(
		failure(http.StatusForbidden, "", "The Linode plan you chose is not currently available in the selected region. "+
			"Please select another region or plan type, or contact Support for assistance."),
		invalid("region", "This region is at capacity."))
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05") }
