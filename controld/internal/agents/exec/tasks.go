package exec

import (
	"strings"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/text"
)

// addressed is a task on its way to an agent.
type addressed struct {
	UID  string          `json:"uid,omitempty"`
	Task agentproto.Task `json:"task,omitzero"`
}

// outcome is a piece on its way back, or the reason that none will come.
type outcome struct {
	Piece   agentproto.Piece `json:"piece,omitzero"`
	Failure Failure          `json:"failure,omitempty"`
}

// Failure is a code for why an agent gave no answer.
type Failure string

// Only after ErrLost may the task have started. Servers of the previous release
// send and compare these very values, so only the wording in Error may change.
const (
	ErrNotLinked Failure = "its agent is not connected"
	ErrTooOld    Failure = "its agent is of the first release, and must be upgraded by hand once"
	ErrLost      Failure = "the connection to its agent was lost"
)

func (f Failure) Error() string {
	if f == ErrTooOld {
		return "its agent is too old for these servers; install the new skein-agent package by hand, or replace the machine"
	}
	return string(f)
}

func failure(id uint64, f Failure) outcome {
	return outcome{agentproto.Piece{ID: id, Done: true}, f}
}

// maxError bounds what an agent may say of a failure.
const maxError = 600

// Link is an agent's connection to this server.
type Link struct {
	Tasks *Tasks
	// Report is nil until the agent has sent one.
	Report *agentproto.Report
	Send   func(agentproto.FromServer)
}

// Dispatcher passes tasks to this server's agents, for itself and for the other servers.
type Dispatcher struct {
	node *cluster.Node
	find func(uid string) *Link
}

// NewDispatcher takes the way to find a machine's link, which gives nil if there is none.
func NewDispatcher(node *cluster.Node, find func(uid string) *Link) *Dispatcher {
	d := &Dispatcher{node, find}
	node.Network.HandleTunnel(tunnelPath, d.serveTunnel)
	return d
}

// Tasks are those of one link. The zero value has none.
type Tasks struct {
	mu      sync.Mutex
	running map[uint64]*task
	ended   bool
}

// task is one that a link's agent is working on.
type task struct {
	deliver func(outcome)
	// owed is true while the agent may send a piece.
	owed bool
	// command is false for logs, which lose nothing with their link.
	command bool
	// sent is closed once its start is written, which nothing may overtake.
	sent chan struct{}
}

// pass gives a task to an agent that is linked to this server. It never blocks, and nor may deliver.
func (d *Dispatcher) pass(req addressed, deliver func(outcome)) {
	l, id := d.find(req.UID), req.Task.ID
	if l == nil {
		if req.Task.Starts() {
			deliver(failure(id, ErrNotLinked))
		}
		return
	}
	tasks := l.Tasks
	tasks.mu.Lock()
	defer tasks.mu.Unlock()
	switch t := tasks.running[id]; {
	case t != nil:
		if t.owed = true; req.Task.Cancel {
			delete(tasks.running, id)
		}
		go func() {
			<-t.sent
			l.Send(agentproto.FromServer{Task: &req.Task})
		}()
	case !req.Task.Starts():
	case l.Report == nil || tasks.ended:
		deliver(failure(id, ErrNotLinked))
	case l.Report.Level() < level.Oldest:
		deliver(failure(id, ErrTooOld))
	default:
		if tasks.running == nil {
			tasks.running = map[uint64]*task{}
		}
		t = &task{deliver: deliver, owed: true, command: req.Task.Exec != nil, sent: make(chan struct{})}
		tasks.running[id] = t
		go func() {
			defer close(t.sent)
			view := d.node.Store.View()
			if m := state.MachineByUID(view, req.UID); m != nil && state.ClusterOf(view).Frozen != "" {
				req.Task.Hide = orders.Masked(view, m)
			}
			l.Send(agentproto.FromServer{Task: &req.Task})
		}()
	}
}

// Take passes on a piece that was asked for.
func (tasks *Tasks) Take(p agentproto.Piece) {
	tasks.mu.Lock()
	defer tasks.mu.Unlock()
	t := tasks.running[p.ID]
	if t == nil || !t.owed {
		return
	}
	if t.owed = false; p.Done {
		delete(tasks.running, p.ID)
	}
	for _, stream := range []*string{&p.Stdout, &p.Stderr} {
		if *stream = text.Clean(*stream); len(*stream) > agentproto.MaxPieceBytes {
			*stream, p.Truncated = strings.Clone(strings.ToValidUTF8((*stream)[:agentproto.MaxPieceBytes], "")), true
		}
	}
	p.Error = text.Line(p.Error, maxError)
	t.deliver(outcome{Piece: p})
}

// Lose fails every task, since the link has ended.
func (tasks *Tasks) Lose() {
	tasks.mu.Lock()
	defer tasks.mu.Unlock()
	for id, t := range tasks.running {
		t.deliver(failure(id, ErrLost))
	}
	tasks.running, tasks.ended = nil, true
}

// RunsCommand reports whether the end of the link would leave a command's outcome unknown.
func (tasks *Tasks) RunsCommand() bool {
	tasks.mu.Lock()
	defer tasks.mu.Unlock()
	for _, t := range tasks.running {
		if t.command {
			return true
		}
	}
	return false
}
