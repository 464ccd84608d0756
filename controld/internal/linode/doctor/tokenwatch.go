package doctor

import (
	"context"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

const (
	// glance is how long a request waits to hear of the token.
	glance = 300 * time.Millisecond
	// retryAfter keeps requests from each asking about a token that does not work.
	retryAfter = 30 * time.Second
)

// TokenWatch knows when this server's token expires. The adapter answers from
// memory while the token stays the same, so asking is cheap.
type TokenWatch struct {
	server string
	linode Linode

	mu       sync.Mutex
	expiry   time.Time
	failedAt time.Time
	asking   bool
}

// NewTokenWatch sends nothing until it is asked.
func NewTokenWatch(server string, linode Linode) *TokenWatch {
	return &TokenWatch{server: server, linode: linode}
}

// Expiry is zero if the token has none, or it is not known.
func (w *TokenWatch) Expiry() time.Time {
	w.mu.Lock()
	due := !w.asking && time.Since(w.failedAt) > retryAfter
	w.asking = w.asking || due
	w.mu.Unlock()
	if due {
		done := make(chan struct{})
		go w.ask(done)
		select {
		case <-done:
		case <-time.After(glance):
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.expiry
}

func (w *TokenWatch) ask(done chan<- struct{}) {
	defer close(done)
	result := w.linode(context.Background(), cloud.Call{Op: cloud.OpToken})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asking = false; result.Err != nil {
		w.failedAt = time.Now()
	} else {
		w.expiry = result.Token.Expiry.Value
	}
}

// Warning is empty unless the token expires soon.
func (w *TokenWatch) Warning() string {
	when := ExpiresSoon(w.Expiry(), time.Now())
	if when == "" {
		return ""
	}
	return "the Linode token of server " + w.server + " " + when + "; " + ReplaceToken
}
