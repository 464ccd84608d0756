// Package link keeps the agent in touch with the servers. It enrols, renews the
// certificate, holds a link to one server at a time, and fetches bundles.
//
// It decides nothing about the machine: it passes on what servers say, and
// sends the latest report.
package link

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/chans"
)

const (
	firstRetry = 100 * time.Millisecond
	// goneHeartbeats is the wait before asking again about a machine that is
	// gone. A restore can bring it back.
	goneHeartbeats = 30
)

// Config is what a Link needs.
type Config struct {
	Store *state.Store
	// Token is needed only to enrol. Later it just adds endpoints.
	Token certs.Token
	// Source is the address to dial from. Nil lets the system choose.
	Source net.IP
	// Discovered returns further endpoints to try.
	Discovered func() []string
	// OnEvent is called from Run's goroutine.
	OnEvent func(Event)
	Log     *slog.Logger
}

// Event is a message from a server, or else the end of a link.
type Event struct {
	Server  string
	Message *agentproto.FromServer
	// Gone says that the machine no longer exists, or was released.
	Gone bool
}

// Link is the agent's side of the protocol.
type Link struct {
	Config
	key *ecdsa.PrivateKey
	// reported is signalled when report changes.
	reported chan struct{}
	answers  chan agentproto.Answer
	pieces   chan agentproto.Piece
	samples  chan agentproto.Samples

	mu     sync.Mutex
	report *agentproto.Report

	// complaint is the last failure logged, so that an outage is logged once.
	complaint string
}

// New returns a link for the identity in the store.
func New(cfg Config) (*Link, error) {
	key, err := x509.ParseECPrivateKey(cfg.Store.Get().Identity.Key)
	if err != nil {
		return nil, fmt.Errorf("the key in the state folder is damaged (%w); restore the folder, or replace this machine", err)
	}
	return &Link{Config: cfg, key: key, reported: make(chan struct{}, 1), answers: make(chan agentproto.Answer, 16), pieces: make(chan agentproto.Piece), samples: make(chan agentproto.Samples, 1)}, nil
}

// Report sets what servers are told. It never blocks.
func (l *Link) Report(report agentproto.Report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.report = &report
	chans.Wake(l.reported)
}

func (l *Link) latestReport() *agentproto.Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.report
}

// Answer replies to a question, unless the link is too far behind. It never blocks.
func (l *Link) Answer(answer agentproto.Answer) { chans.Offer(l.answers, answer) }

// SendPiece waits until the link takes a task's output, or ctx ends.
func (l *Link) SendPiece(ctx context.Context, piece agentproto.Piece) {
	select {
	case l.pieces <- piece:
	case <-ctx.Done():
	}
}

// Samples sends measurements, unless the last have yet to go. It never blocks.
func (l *Link) Samples(samples agentproto.Samples) { chans.Offer(l.samples, samples) }

// Run enrols if need be, and from the first Report on stays linked until ctx
// ends. It fails only if the servers refuse the join token.
func (l *Link) Run(ctx context.Context) error {
	if err := l.enrol(ctx); err != nil {
		return err
	}
	if !chans.Wait(ctx, l.reported) {
		return nil
	}
	var renewing sync.WaitGroup
	defer renewing.Wait()
	renewing.Go(func() { l.renewInTime(ctx) })

	last := ""
	for failures := 1; ctx.Err() == nil; failures++ {
		var began time.Time
		err := l.anyServer(ctx, last, func(server string) error {
			stream, err := l.open(ctx, server)
			if err != nil {
				return err
			}
			began, last = time.Now(), server
			l.converse(ctx, server, stream)
			return nil
		})
		// A server that accepts, and then hangs up or falls silent, must not be called in a tight
		// loop. Even the first try waits a little, since all of its agents lost it at once.
		if err == nil && time.Since(began) > l.silence()+l.heartbeat() {
			failures = 1
		}
		l.pause(ctx, failures, err)
	}
	return nil
}

// pause waits between rounds. err says why the last one reached no server.
func (l *Link) pause(ctx context.Context, failures int, err error) {
	if ctx.Err() != nil {
		return
	}
	wait := backoff.Delay(failures, firstRetry, l.heartbeat())
	if answered(err, http.StatusGone) {
		l.OnEvent(Event{Gone: true})
		wait = backoff.Jitter(goneHeartbeats * l.heartbeat())
	} else if err != nil && err.Error() != l.complaint {
		l.complaint = err.Error()
		l.Log.Warn("no server accepts this agent's connection; retrying", "error", err)
	}
	backoff.Sleep(ctx, wait)
}

// anyServer calls try on each known server, in random order but for the one to
// avoid, until a call succeeds.
func (l *Link) anyServer(ctx context.Context, avoid string, try func(server string) error) error {
	servers := slices.Concat(l.Store.Get().Cluster.Endpoints, l.Discovered())
	// The token's addresses may have passed to strangers since, so they come last.
	servers = append(shuffled(servers), shuffled(l.Token.Endpoints)...)
	if slices.Contains(servers, avoid) {
		servers = append(slices.DeleteFunc(servers, func(s string) bool { return s == avoid }), avoid)
	}
	failures := roundError{}
	for _, server := range servers {
		if failures[server] != nil {
			continue
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err := try(server)
		if err == nil {
			return nil
		}
		failures[server] = err
	}
	if len(failures) == 0 {
		return errors.New("no server's address is known; put the join file back")
	}
	return failures
}

func shuffled(servers []string) []string {
	servers = slices.Compact(slices.Sorted(slices.Values(servers)))
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	return servers
}

func (l *Link) heartbeat() time.Duration { return l.Store.Get().Heartbeat() }
