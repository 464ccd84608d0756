package overload

import (
	"container/list"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxPending bounds the connections in each of the two queues.
	maxPending = 1024
	// maxWait is well under the two seconds after which an agent may hang up,
	// so that no handshake is made for a caller that has gone.
	maxWait = time.Second
)

var errBusy = errors.New("too busy for a handshake")

// Handshakes lets only a few TLS handshakes compete with a server's other work. The
// rest wait briefly, and are then closed before they have cost any cryptography.
type Handshakes struct {
	inner net.Listener
	// turns are held from a caller's hello until the answer is ready. That takes
	// only this server's CPU, so a slow caller cannot keep one.
	turns         chan struct{}
	shed, overrun atomic.Uint64

	mu sync.Mutex
	// A connection is fresh until its turn, and answered from then until its first
	// request. In one queue, a crowd of newcomers would push out the handshakes that
	// are paid for, and none would finish. Both hold *queued, oldest first.
	fresh, answered list.List
}

// NewHandshakes guards a listener.
func NewHandshakes(inner net.Listener) *Handshakes {
	return &Handshakes{inner: inner, turns: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
}

// Shed counts the connections that were turned away.
func (g *Handshakes) Shed() uint64 { return g.shed.Load() }

// Overrun counts the handshakes that got no turn in time. Idle connections do not raise it.
func (g *Handshakes) Overrun() uint64 { return g.overrun.Load() }

// Listener serves TLS within that limit. Its server must call Admit.
func (g *Handshakes) Listener(config *tls.Config) net.Listener {
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return nil, hello.Conn.(*queued).awaitTurn()
	}
	return tls.NewListener(queueListener{g.inner, g}, config)
}

type queueListener struct {
	net.Listener
	handshakes *Handshakes
}

func (l queueListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &queued{Conn: conn, handshakes: l.handshakes, left: make(chan struct{})}
	c.join(&l.handshakes.fresh)
	return c, nil
}

type queued struct {
	net.Conn
	handshakes *Handshakes
	hasTurn    atomic.Bool
	// left is closed once it is in no queue, for good.
	left chan struct{}

	// The mutex of Handshakes guards these.
	queue *list.List
	place *list.Element
}

// join moves to the back of a queue, and reports false if it has been shed meanwhile.
func (c *queued) join(queue *list.List) bool {
	g := c.handshakes
	g.mu.Lock()
	select {
	case <-c.left:
		g.mu.Unlock()
		return false
	default:
	}
	if c.queue != nil {
		c.queue.Remove(c.place)
	}
	c.queue, c.place = queue, queue.PushBack(c)
	oldest, full := queue.Front().Value.(*queued), queue.Len() > maxPending
	g.mu.Unlock()
	if full { // The oldest goes, so that idle connections cannot keep out live ones.
		oldest.shed()
	}
	return true
}

// leave reports whether it was in a queue.
func (c *queued) leave() bool {
	c.handshakes.mu.Lock()
	defer c.handshakes.mu.Unlock()
	if c.queue == nil {
		return false
	}
	c.queue.Remove(c.place)
	c.queue, c.place = nil, nil
	close(c.left)
	return true
}

func (c *queued) shed() {
	if c.leave() {
		c.handshakes.shed.Add(1)
		c.Close()
	}
}

func (c *queued) awaitTurn() error {
	select {
	case c.handshakes.turns <- struct{}{}:
		c.hasTurn.Store(true)
		if c.join(&c.handshakes.answered) {
			runtime.Gosched() // Whatever else is ready to run goes first.
			return nil
		}
		c.endTurn()
	case <-c.left:
	case <-time.After(maxWait):
	}
	c.handshakes.overrun.Add(1) // Before the caller can tell.
	c.shed()
	return errBusy
}

func (c *queued) endTurn() {
	if c.hasTurn.Swap(false) {
		<-c.handshakes.turns
	}
}

// Write ends the turn, since the first is the answer to the hello.
func (c *queued) Write(p []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(p)
}

func (c *queued) SyscallConn() (syscall.RawConn, error) { return c.Conn.(syscall.Conn).SyscallConn() }

func (c *queued) Close() error {
	c.leave()
	c.endTurn()
	return c.Conn.Close()
}

// Admit is an http.Server's ConnState. A connection stops being pending with its first request.
func Admit(conn net.Conn, state http.ConnState) {
	if state == http.StateActive {
		conn.(*tls.Conn).NetConn().(*queued).leave()
	}
}

// AtMost answers 503 while so many requests are in hand.
func AtMost(limit int64, next http.Handler) http.Handler {
	var inHand atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer inHand.Add(-1)
		if inHand.Add(1) > limit {
			http.Error(w, "this server is busy; try again", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}
