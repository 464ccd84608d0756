package hub

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/exec"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/text"
)

const askTimeout = 5 * time.Second

var errNoLink = errors.New("its agent is not connected, or did not answer")

type question struct{ UID, Diff string }

// Ask fetches text straight from an agent, through whichever server has its
// link: the diffs of the dry run with the given uid, or its recent output.
func (h *Hub) Ask(ctx context.Context, uid, run string) (string, error) {
	for _, reply := range h.askAgent(ctx, askTimeout, question{uid, run}) {
		if refusal := reply.Answer.Error; refusal != "" {
			return "", errors.New(text.Line(refusal, maxMessage))
		} else if reply.Err == nil {
			return text.Clean(reply.Answer.Text), nil
		}
	}
	return "", errNoLink
}

func (h *Hub) answer(ctx context.Context, q question) (agentproto.Answer, error) {
	return h.AskHere(ctx, q.UID, agentproto.Question{Diff: q.Diff})
}

// asked names a question that awaits its answer. An agent can answer only its own.
type asked struct {
	of *link
	id uint64
}

// AskHere puts a question to an agent that is linked to this server.
func (h *Hub) AskHere(ctx context.Context, uid string, q agentproto.Question) (agentproto.Answer, error) {
	l, answer := h.find(uid), make(chan agentproto.Answer, 1)
	if l == nil {
		return agentproto.Answer{}, errNoLink
	}
	q.ID = rand.Uint64()
	h.questions.Store(asked{l, q.ID}, answer)
	defer h.questions.Delete(asked{l, q.ID})
	go l.send(agentproto.FromServer{Question: &q})
	select {
	case a := <-answer:
		return a, nil
	case <-ctx.Done():
		return agentproto.Answer{}, errNoLink
	}
}

// TaskLink returns nil unless the machine's agent is linked to this server.
func (h *Hub) TaskLink(uid string) *exec.Link {
	l := h.find(uid)
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return &exec.Link{Tasks: &l.tasks, Report: l.report, Send: l.send}
}

// InTouch lists the agents on this server that have just spoken, and can try other machines.
func (h *Hub) InTouch() (uids []string) {
	for _, l := range h.all() {
		l.mu.Lock()
		if l.report.Level() >= level.Oldest && time.Since(l.heardAt) < h.config.Timing.Heartbeat.Std()*3/2 {
			uids = append(uids, l.uid)
		}
		l.mu.Unlock()
	}
	return uids
}
