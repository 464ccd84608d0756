package linodesim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const maxBody = 1 << 20

// request is one call on its way through the Sim.
type request struct {
	*http.Request
	endpoint endpoint
	body     []byte
	who      Credential
	plan     string // of a create
	region   string // of a create, or of the instance in the path
	fault    Fault  // zero if none applies
	entry    int    // its place in the ledger's calls
}

func (r *request) pathID(name string) int {
	id, _ := strconv.Atoi(r.PathValue(name)) // zero matches nothing
	return id
}

// ignored reports whether the call is to be answered as if it had taken effect.
func (r *request) ignored() bool { return r.fault.Kind == NoEffect }

// decode reads the body strictly, so that a misspelt field cannot pass.
func decode[T any](r *request) (T, reply) {
	var body T
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, invalid("", "Invalid JSON: "+err.Error())
	}
	return body, reply{}
}

func (s *Sim) serve(w http.ResponseWriter, raw *http.Request, e endpoint) {
	body, err := io.ReadAll(http.MaxBytesReader(w, raw.Body, maxBody))
	if err != nil {
		invalid("", "Invalid request body").write(w)
		return
	}
	r := &request{Request: raw, endpoint: e, body: body}
	answer, latency := s.admit(r, w.Header())
	s.sleep(latency)
	if !answer.refused() {
		answer = s.perform(r)
	}

	s.mu.Lock()
	s.ledger.Calls[r.entry].Status = answer.status
	if answer.status == http.StatusTooManyRequests {
		s.ledger.RateLimited++
	}
	w.Header().Set("Date", time.Now().Add(s.opts.ClockSkew).UTC().Format(http.TimeFormat))
	s.mu.Unlock()

	if answer.hang {
		select {
		case <-r.Context().Done():
		case <-s.closing:
		}
	}
	answer.write(w)
}

// admit records a call, checks its token and budget, and picks its fault.
func (s *Sim) admit(r *request, header http.Header) (reply, time.Duration) {
	var named struct{ Type, Label, Region string }
	if len(r.body) > 0 {
		_ = json.Unmarshal(r.body, &named) // the handler reports a bad body
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	who, known := s.tokens[token]
	r.who, r.plan, r.region, r.entry = who, named.Type, named.Region, len(s.ledger.Calls)
	call := Call{Time: time.Now(), Op: r.endpoint.op, Path: r.URL.RequestURI(), UserID: who.UserID, Label: named.Label}
	if in := s.find(r.pathID("id")); in != nil {
		call.InstanceID, call.Label, r.region = in.ID, in.Label, in.Region
	}

	expired := !who.Expiry.IsZero() && !time.Now().Before(who.Expiry)
	known = known && bearer && !expired
	header.Set("X-Accepted-OAuth-Scopes", cmp.Or(r.endpoint.scope, "*"))
	header.Set("X-OAuth-Scopes", "unknown")
	if known {
		header.Set("X-OAuth-Scopes", who.scopes())
	}

	var refusal reply
	switch {
	case expired:
		refusal = s.reworded(badToken(), failure(http.StatusUnauthorized, "", "This token has expired."))
	case !known:
		refusal = badToken()
	case !s.spend(r, header):
		refusal = tooManyRequests()
	case !who.can(r.endpoint.scope):
		refusal = missingScope()
	default:
		r.fault = s.pickFault(r)
		call.Fault = r.fault.Kind
		if r.fault.Kind == Throttled && r.fault.Delay > 0 {
			header.Set("Retry-After", strconv.FormatInt(wholeSeconds(r.fault.Delay), 10))
		}
	}
	s.ledger.Calls = append(s.ledger.Calls, call)
	return refusal, s.opts.Latency
}

// perform carries a call out, as far as holds and its fault let it. It goes on
// when the client has left, as a real server would.
func (s *Sim) perform(r *request) reply {
	hold := s.takeHold(r)
	hold.pause(BeforeEffect, s.closing)
	defer hold.pause(AfterEffect, s.closing)

	if r.fault.Kind == Slow {
		s.sleep(r.fault.Delay)
	}
	s.mu.Lock()
	answer, failing := s.faultReply(r.fault.Kind)
	switch {
	case s.closed:
		answer = reply{}
	case r.fault.Kind == Late:
		s.after(r.fault.Delay, func() { r.endpoint.handle(s, r) })
	case r.ignored() && r.Method == http.MethodDelete:
		answer = ok(object{})
	case !failing:
		answer = r.endpoint.handle(s, r)
	case r.fault.Lie:
		r.endpoint.handle(s, r)
	}
	s.mu.Unlock()

	if answer.applied != nil {
		<-answer.applied
	}
	return answer
}
