package hub

import (
	"strings"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/text"
)

// errand is a task on its way to an agent.
type errand struct {
	UID  string          `json:"uid,omitempty"`
	Task agentproto.Task `json:"task,omitzero"`
}

// outcome is a piece on its way back, or the reason that none will come.
type outcome struct {
	Piece   agentproto.Piece `json:"piece,omitzero"`
	Failure Failure          `json:"failure,omitempty"`
}

// Failure is why an agent gave no answer.
type Failure string

func (f Failure) Error() string { return string(f) }

// Only after ErrLost may the task have started.
const (
	ErrNotLinked Failure = "its agent is not connected"
	ErrTooOld    Failure = "its agent is of the first release, and must be upgraded by hand once"
	ErrLost      Failure = "the connection to its agent was lost"
)

func failure(id uint64, f Failure) outcome {
	return outcome{agentproto.Piece{ID: id, Done: true}, f}
}

// task is one that a link's agent is working on.
type task struct {
	deliver func(outcome)
	// owed is true while the agent may send a piece.
	owed bool
	// sent is closed once its start is written, which nothing may overtake.
	sent chan struct{}
}

// pass gives a task to an agent that is linked to this server. It never blocks, and nor may deliver.
func (h *Hub) pass(e errand, deliver func(outcome)) {
	l, id := h.find(e.UID), e.Task.ID
	if l == nil {
		if e.Task.Starts() {
			deliver(failure(id, ErrNotLinked))
		}
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch t := l.tasks[id]; {
	case t != nil:
		if t.owed = true; e.Task.Cancel {
			delete(l.tasks, id)
		}
		go func() {
			<-t.sent
			l.send(agentproto.FromServer{Task: &e.Task})
		}()
	case !e.Task.Starts():
	case l.report == nil || l.ended:
		deliver(failure(id, ErrNotLinked))
	case l.report.Level() < level.Oldest:
		deliver(failure(id, ErrTooOld))
	default:
		if l.tasks == nil {
			l.tasks = map[uint64]*task{}
		}
		t = &task{deliver, true, make(chan struct{})}
		l.tasks[id] = t
		go func() {
			defer close(t.sent)
			view := h.node.Store.View()
			if m := state.MachineByUID(view, e.UID); m != nil && state.ClusterOf(view).Frozen != "" {
				e.Task.Hide = orders.Secrets(view, m)
			}
			l.send(agentproto.FromServer{Task: &e.Task})
		}()
	}
}

// takePiece passes on a piece that was asked for. The caller holds l.mu.
func (l *link) takePiece(p agentproto.Piece) {
	t := l.tasks[p.ID]
	if t == nil || !t.owed {
		return
	}
	if t.owed = false; p.Done {
		delete(l.tasks, p.ID)
	}
	for _, stream := range []*string{&p.Stdout, &p.Stderr} {
		if *stream = text.Clean(*stream); len(*stream) > agentproto.MaxPieceBytes {
			*stream, p.Truncated = strings.Clone(strings.ToValidUTF8((*stream)[:agentproto.MaxPieceBytes], "")), true
		}
	}
	p.Error = text.Line(p.Error, maxMessage)
	t.deliver(outcome{Piece: p})
}

func (l *link) loseTasks() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, t := range l.tasks {
		t.deliver(failure(id, ErrLost))
	}
	l.tasks, l.ended = nil, true
}
