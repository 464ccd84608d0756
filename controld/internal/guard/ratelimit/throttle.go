// Package ratelimit limits the rate of requests for each of many callers.
package ratelimit

import (
	"maps"
	"net"
	"net/http"
	"sync"

	"golang.org/x/time/rate"
)

// maxCallers bounds the memory that strangers can make a Limiter use.
const maxCallers = 4096

// Limiter is a token bucket for each caller.
type Limiter struct {
	rate  rate.Limit
	burst int

	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	// sweeps keeps a flood of new callers from costing a pass over the rest each.
	sweeps *rate.Limiter
}

// New allows each caller perSecond requests, after a first burst.
func New(perSecond float64, burst int) *Limiter {
	limit := rate.Limit(perSecond)
	return &Limiter{rate: limit, burst: burst, buckets: map[string]*rate.Limiter{}, sweeps: rate.NewLimiter(limit, 1)}
}

// Allow takes one request from a caller's allowance.
func (l *Limiter) Allow(caller string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.buckets[caller] == nil {
		if len(l.buckets) >= maxCallers && l.sweeps.Allow() {
			maps.DeleteFunc(l.buckets, func(_ string, b *rate.Limiter) bool { return b.Tokens() >= float64(l.burst) })
		}
		if len(l.buckets) >= maxCallers {
			return false
		}
		l.buckets[caller] = rate.NewLimiter(l.rate, l.burst)
	}
	return l.buckets[caller].Allow()
}

// Host names the caller of a request that has no identity.
func Host(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // net/http always sets host:port.
	return host
}
