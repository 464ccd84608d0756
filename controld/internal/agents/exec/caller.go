package exec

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
	here   *route
	others []*route
}

// route leads to one server's agents.
type route struct {
	// open is closed once send is set, or the server is given up.
	open   chan struct{}
	send   func(addressed)
	hangUp func()
	// alive ends with the connection, after all that came over it has been delivered.
	alive context.Context
	lose  context.CancelFunc
	// waiting has a chan outcome for each task's id.
	waiting sync.Map
}

func newRoute() *route {
	alive, lose := context.WithCancel(context.Background())
	return &route{open: make(chan struct{}), alive: alive, lose: lose}
}

// NewCaller begins to connect to the other servers. Close must follow.
func (d *Dispatcher) NewCaller() *Caller {
	here := newRoute()
	here.send = func(req addressed) { d.pass(req, here.deliver) }
	c := &Caller{here: here}
	for id := range d.node.Network.Book.All() {
		if id != d.node.Self.Name {
			r := newRoute()
			c.others = append(c.others, r)
			go d.connect(r, id)
		}
	}
	return c
}

func (d *Dispatcher) connect(r *route, server string) {
	defer r.lose()
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	conn, err := d.node.Network.Tunnel(ctx, server, tunnelPath)
	if err != nil {
		r.lose()
		close(r.open)
		return
	}
	t := &tunnel[addressed, outcome]{conn: conn}
	r.send, r.hangUp = t.write, t.hangUp
	close(r.open)
	t.run(r.deliver)
}

// Close ends the connections. It cancels no command.
func (c *Caller) Close() {
	for _, r := range c.others {
		go func() {
			if <-r.open; r.hangUp != nil {
				r.hangUp()
			}
		}()
	}
}

func (r *route) deliver(o outcome) {
	if outcomes, ok := r.waiting.Load(o.Piece.ID); ok {
		chans.Offer(outcomes.(chan outcome), o)
	}
}

// ErrAbandoned leaves a command running, if it is the cause of a context's end.
var ErrAbandoned = errors.New("the server is stopping")

// Do runs a task on a machine's agent, and gives each piece to take. The end of
// ctx cancels the task. A server is passed over only once it has said that it
// lacks the link, so the task starts at most once.
func (c *Caller) Do(ctx context.Context, uid string, t agentproto.Task, take func(agentproto.Piece)) error {
	err := c.here.do(ctx, uid, t, take)
	if !errors.Is(err, ErrNotLinked) {
		return err
	}
	// A server that is slow to connect is left for last.
	for r := range chans.Each(c.others, func(r *route) struct{} { return <-r.open }) {
		if err = r.do(ctx, uid, t, take); !errors.Is(err, ErrNotLinked) {
			break
		}
	}
	return err
}

func (r *route) do(ctx context.Context, uid string, t agentproto.Task, take func(agentproto.Piece)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if r.alive.Err() != nil {
		return ErrNotLinked
	}
	// There is room for a piece, and for the loss of the link behind it.
	id, outcomes := rand.Uint64()|1, make(chan outcome, 2)
	r.waiting.Store(id, outcomes)
	defer r.waiting.Delete(id)
	defer context.AfterFunc(r.alive, func() { chans.Offer(outcomes, failure(id, ErrLost)) })()
	for t.ID = id; ; t = (agentproto.Task{ID: id, More: true}) {
		r.send(addressed{uid, t})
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
				r.send(addressed{uid, agentproto.Task{ID: id, Cancel: true}})
			}
			return context.Cause(ctx)
		}
	}
}
