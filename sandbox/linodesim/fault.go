package linodesim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Kind is a way for a call to go wrong.
type Kind string

// The kinds of fault. Those marked with an operation default to it.
const (
	Busy         Kind = "busy"          // 400 "Linode busy."
	ServerError  Kind = "server-error"  // 500 with a JSON body that names no error
	BadGateway   Kind = "bad-gateway"   // 502 with an HTML page
	TryAgain     Kind = "try-again"     // 408
	ZeroID       Kind = "zero-id"       // 200 with id 0 (create)
	Drop         Kind = "drop"          // the connection closes unanswered
	Hang         Kind = "hang"          // no answer until the client gives up
	Lying        Kind = "lying"         // takes effect, then fails in each of the ways above but Hang, in turn (create)
	Late         Kind = "late"          // the connection closes and the call takes effect after Delay (create)
	Outage       Kind = "outage"        // 503
	Throttled    Kind = "throttled"     // 429, whatever the budget; Delay is what it says to wait
	Unauthorized Kind = "unauthorized"  // 401 "Invalid Token"
	NoCapacity   Kind = "no-capacity"   // the plan is sold out (create)
	AccountLimit Kind = "account-limit" // the account may hold no more (create)
	Slow         Kind = "slow"          // succeeds after Delay
	SlowDelete   Kind = "slow-delete"   // the instance shows as deleting for Delay (delete)
	NoEffect     Kind = "no-effect"     // a write other than a create answers 200 and changes nothing (delete)
)

// Kinds lists every kind of fault.
func Kinds() []Kind {
	return []Kind{
		Busy, ServerError, BadGateway, TryAgain, ZeroID, Drop, Hang, Lying, Late,
		Outage, Throttled, Unauthorized, NoCapacity, AccountLimit, Slow, SlowDelete, NoEffect,
	}
}

var ignorable = []Op{
	OpDelete, OpUpdate, OpAddNode, OpSetNode, OpRemoveNode, OpDeleteGroup,
	OpAttachVolume, OpDetachVolume, OpResizeVolume, OpDeleteVolume, OpDeleteIP, OpUpdateRecord, OpDeleteRecord,
}

var lies = []Kind{Busy, BadGateway, Drop, ServerError, ZeroID, TryAgain}

// Fault makes matching calls go wrong. Where several match, the oldest that
// strikes wins.
type Fault struct {
	Kind  Kind
	Lie   bool          // the call takes effect before it fails
	Delay time.Duration // for Late, Slow, SlowDelete and Throttled

	Op     Op     // empty: the kind's own operation, or else all
	Region string // only creates in, and calls about an instance in, this region
	Type   string // only creates of this plan
	Page   int    // only this page of a listing

	Skip       int // matching calls to let pass first
	Hit, OutOf int // strike the first Hit of every OutOf calls; zero strikes all
	Count      int // end after this many strikes; zero lasts until cleared
}

// Validate reports what makes a fault meaningless.
func (f Fault) Validate() error {
	_, knownRegion := findRegion(f.Region)
	switch {
	case !slices.Contains(Kinds(), f.Kind):
		return fmt.Errorf("unknown fault %q: use one of %v", f.Kind, Kinds())
	case f.Op != "" && !slices.Contains(Ops(), f.Op):
		return fmt.Errorf("unknown operation %q: use one of %v", f.Op, Ops())
	case f.Region != "" && !knownRegion:
		return fmt.Errorf("unknown region %q", f.Region)
	case min(f.Page, f.Skip, f.Count, f.Hit) < 0 || f.Delay < 0:
		return errors.New("a fault's numbers cannot be negative")
	case f.Hit > f.OutOf || (f.Hit == 0 && f.OutOf > 0):
		return fmt.Errorf("cannot strike %d of every %d calls", f.Hit, f.OutOf)
	case f.Kind == NoEffect && f.Op != "" && !slices.Contains(ignorable, f.Op):
		return fmt.Errorf("the fault %s takes one of the operations %v", f.Kind, ignorable)
	case f.Delay == 0 && (f.Kind == Late || f.Kind == Slow || f.Kind == SlowDelete):
		return fmt.Errorf("the fault %s needs a delay", f.Kind)
	}
	return nil
}

type activeFault struct {
	Fault
	seen, struck int
}

// Inject starts a fault and returns the function that ends it. It panics if
// the fault does not validate, since a test would otherwise pass for nothing.
func (s *Sim) Inject(f Fault) (end func()) {
	if err := f.Validate(); err != nil {
		panic(err)
	}
	switch f.Kind {
	case ZeroID, Lying, Late, NoCapacity, AccountLimit:
		f.Op = cmp.Or(f.Op, OpCreate)
	case SlowDelete:
		f.Op = OpDelete
	case NoEffect:
		f.Op = cmp.Or(f.Op, OpDelete)
	default:
	}
	active := &activeFault{Fault: f}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, active)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(a *activeFault) bool { return a == active })
	}
}

// ClearFaults ends every fault.
func (s *Sim) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

func (s *Sim) pickFault(r *request) Fault {
	for _, a := range s.faults {
		if !a.matches(r) || !a.strikes() {
			continue
		}
		f := a.Fault
		if f.Kind == Lying {
			f.Kind, f.Lie = lies[(a.struck-1)%len(lies)], true
		}
		return f
	}
	return Fault{}
}

func (f Fault) matches(r *request) bool {
	return (f.Op == "" || f.Op == r.endpoint.op) &&
		(f.Region == "" || f.Region == r.region) &&
		(f.Type == "" || f.Type == r.plan) &&
		(f.Page == 0 || f.Page == r.queryInt("page", 1))
}

func (a *activeFault) strikes() bool {
	turn := a.seen - a.Skip
	a.seen++
	if turn < 0 || (a.Count > 0 && a.struck >= a.Count) || (a.OutOf > 0 && turn%a.OutOf >= a.Hit) {
		return false
	}
	a.struck++
	return true
}

// faultReply returns the answer that a fault gives in place of the true one.
func (s *Sim) faultReply(kind Kind) (answer reply, failing bool) {
	switch kind {
	case Busy:
		return busy(), true
	case ServerError:
		return reply{status: http.StatusInternalServerError, body: object{}}, true
	case BadGateway:
		return reply{status: http.StatusBadGateway, html: "<html><body><h1>502 Bad Gateway</h1></body></html>"}, true
	case TryAgain:
		return failure(http.StatusRequestTimeout, "", "Please try again"), true
	case ZeroID:
		return ok(object{"id": 0}), true
	case Drop, Late:
		return reply{}, true
	case Hang:
		return reply{hang: true}, true
	case Outage:
		return failure(http.StatusServiceUnavailable, "", "Service unavailable"), true
	case Throttled:
		return tooManyRequests(), true
	case Unauthorized:
		return badToken(), true
	case NoCapacity:
		return s.noCapacity(), true
	case AccountLimit:
		return s.accountLimit(), true
	default:
		return reply{}, false
	}
}
