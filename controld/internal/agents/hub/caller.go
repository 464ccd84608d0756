package hub

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

// dialTimeout is how long a request waits for a server that may be down.
const dialTimeout = 3 * time.Second

// Caller gives tasks to agents for one request, whichever server has their links.
type Caller struct {
	// ways lead to this server, and then to each of the others.
	ways []*way
}

// way leads to one server's agents.
type way struct {
	// open is closed once send is set, or the server is given up.
	open   chan struct{}
	send   func(errand)
	hangUp func()

	mu      sync.Mutex
	down    bool
	waiting map[uint64]chan outcome
}

func newWay() *way { return &way{open: make(chan struct{}), waiting: map[uint64]chan outcome{}} }

// NewCaller begins to connect to the other servers. Close must follow.
func (h *Hub) NewCaller() *Caller {
	here := newWay()
	here.send = func(e errand) { h.pass(e, here.deliver) }
	close(here.open)
	c := &Caller{ways: []*way{here}}
	for id := range h.node.Network.Book.All() {
		if id != h.boot.dir.Identity.ID {
			w := newWay()
			c.ways = append(c.ways, w)
			go h.connect(w, id)
		}
	}
	return c
}

func (h *Hub) connect(w *way, server string) {
	defer w.lose()
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	conn, err := h.node.Network.Tunnel(ctx, server, tunnelPath)
	if err != nil {
		w.lose()
		close(w.open)
		return
	}
	t := &tunnel[errand, outcome]{conn: conn}
	w.send, w.hangUp = t.write, t.hangUp
	close(w.open)
	t.run(w.deliver)
}

// Close ends the connections. It cancels no command.
func (c *Caller) Close() {
	for _, w := range c.ways {
		go func() {
			if <-w.open; w.hangUp != nil {
				w.hangUp()
			}
		}()
	}
}

func (w *way) deliver(o outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	chans.Offer(w.waiting[o.Piece.ID], o)
}

func (w *way) lose() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = true
	for id, outcomes := range w.waiting {
		chans.Offer(outcomes, failure(id, ErrLost))
	}
}

// ErrAbandoned leaves a command running, if it is the cause of a context's end.
var ErrAbandoned = errors.New("the server is stopping")

// Do runs a task on a machine's agent, and gives each piece to take. The end of
// ctx cancels the task. A server is passed over only once it has said that it
// lacks the link, so the task starts at most once.
func (c *Caller) Do(ctx context.Context, uid string, t agentproto.Task, take func(agentproto.Piece)) error {
	// A server that is slow to connect is left for last.
	var late []*way
	for _, w := range c.ways {
		select {
		case <-w.open:
			if err := w.do(ctx, uid, t, take); !errors.Is(err, ErrNotLinked) {
				return err
			}
		default:
			late = append(late, w)
		}
	}
	if len(late) == 0 {
		return ErrNotLinked
	}
	opened := make(chan struct{}, len(late))
	for _, w := range late {
		go func() { opened <- <-w.open }()
	}
	<-opened
	return (&Caller{late}).Do(ctx, uid, t, take)
}

func (w *way) do(ctx context.Context, uid string, t agentproto.Task, take func(agentproto.Piece)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// There is room for a piece, and for the loss of the link behind it.
	id, outcomes := rand.Uint64()|1, make(chan outcome, 2)
	w.mu.Lock()
	down := w.down
	w.waiting[id] = outcomes
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.waiting, id)
	}()
	if down {
		return ErrNotLinked
	}
	for t.ID = id; ; t = (agentproto.Task{ID: id, More: true}) {
		w.send(errand{uid, t})
		select {
		case o := <-outcomes:
			if o.Failure != "" {
				return o.Failure
			}
			if take(o.Piece); o.Piece.Done {
				return nil
			}
		case <-ctx.Done():
			if !errors.Is(context.Cause(ctx), ErrAbandoned) {
				w.send(errand{uid, agentproto.Task{ID: id, Cancel: true}})
			}
			return context.Cause(ctx)
		}
	}
}
