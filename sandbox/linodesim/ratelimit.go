package linodesim

import (
	"math"
	"net/http"
	"strconv"
	"time"
)

// Limit allows Calls in each Window. The zero value is no limit and sends no
// rate headers. Windows end on whole seconds, as the reset header does, so
// Window is rounded up to one.
type Limit struct {
	Calls  int
	Window time.Duration
}

// Limits has a budget for each class of call.
type Limits struct {
	Create Limit
	List   Limit // every paged listing but images and reserved addresses
	Images Limit
	Other  Limit

	CreateVolume  Limit
	Addresses     Limit // listing, reading and deleting reserved addresses
	DeleteAddress Limit // which counts against Addresses too
}

// LinodeLimits returns the limits that Linode documents, or that its answers have shown.
func LinodeLimits() Limits {
	return Limits{
		Create: Limit{20, 15 * time.Second},
		List:   Limit{200, time.Minute},
		Images: Limit{20, time.Minute},
		Other:  Limit{1600, time.Minute},

		CreateVolume:  Limit{100, time.Minute},
		Addresses:     Limit{10, 30 * time.Second},
		DeleteAddress: Limit{5, 15 * time.Second},
	}
}

type class int

const (
	classCreate class = iota
	classList
	classImages
	classOther
	classCreateVolume
	classAddresses
	classDeleteAddress
)

func (l Limits) of(c class) Limit {
	return [...]Limit{l.Create, l.List, l.Images, l.Other, l.CreateVolume, l.Addresses, l.DeleteAddress}[c]
}

type budget struct {
	class class
	user  int
	token string
}

type window struct {
	used int
	end  time.Time
}

// spend takes one call from each of the caller's budgets that it counts against. The rate headers tell of the last.
func (s *Sim) spend(r *request, header http.Header) bool {
	switch {
	case r.endpoint.class == classDeleteAddress && !s.spendOf(classAddresses, r, header):
		return false
	case r.endpoint.op == OpGetIP && s.opts.Kept.AddressReadsApart:
		return s.spendOf(classOther, r, header)
	}
	return s.spendOf(r.endpoint.class, r, header)
}

func (s *Sim) spendOf(c class, r *request, header http.Header) bool {
	limit := s.opts.Limits.of(c)
	if limit.Calls == 0 {
		return true
	}
	key := budget{c, r.who.UserID, r.who.Token}
	if s.opts.Switches.SharedRateBudget {
		key.token = ""
	}
	now := time.Now()
	w := s.windows[key]
	if w == nil || !now.Before(w.end) {
		w = &window{end: time.Unix(now.Unix()+wholeSeconds(limit.Window), 0)}
		s.windows[key] = w
	}
	w.used++
	header.Set("X-RateLimit-Limit", strconv.Itoa(limit.Calls))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(max(limit.Calls-w.used, 0)))
	header.Set("X-RateLimit-Reset", strconv.FormatInt(w.end.Add(s.opts.ClockSkew).Unix(), 10))
	header.Set("Retry-After", strconv.FormatInt(wholeSeconds(w.end.Sub(now)), 10))
	return w.used <= limit.Calls
}

func wholeSeconds(d time.Duration) int64 { return max(int64(math.Ceil(d.Seconds())), 1) }
