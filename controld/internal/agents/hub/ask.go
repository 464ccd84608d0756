package hub

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
)

const askTimeout = 5 * time.Second

var errNoLink = errors.New("its agent is not connected, or did not answer")

type question struct{ UID, Diff string }

// Ask fetches text straight from an agent, through whichever server has its
// link: the diffs of the dry run with the given uid, or its recent output.
func (h *Hub) Ask(ctx context.Context, uid, run string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	q, others := question{uid, run}, h.node.Network.Book.All()
	answers := make(chan *agentproto.Answer, len(others)+1)
	collect := func(answer agentproto.Answer, err error) {
		if err != nil {
			answers <- nil
		} else {
			answers <- &answer
		}
	}
	go func() { collect(h.askHere(ctx, q)) }()
	for id := range others {
		go func() { collect(peer.Call[agentproto.Answer](ctx, h.node.Network, id, "/ask-agent", q)) }()
	}
	for range cap(answers) {
		if answer := <-answers; answer != nil && answer.Error != "" {
			return "", errors.New(text.Line(answer.Error, maxMessage))
		} else if answer != nil {
			return text.Clean(answer.Text), nil
		}
	}
	return "", errNoLink
}

func (h *Hub) askHere(ctx context.Context, q question) (agentproto.Answer, error) {
	l := h.find(q.UID)
	if l == nil {
		return agentproto.Answer{}, errNoLink
	}
	return l.ask(ctx, agentproto.Question{Diff: q.Diff})
}

func (l *link) ask(ctx context.Context, q agentproto.Question) (agentproto.Answer, error) {
	id, answer := rand.Uint64(), make(chan agentproto.Answer, 1)
	l.mu.Lock()
	if l.questions == nil {
		l.questions = map[uint64]chan agentproto.Answer{}
	}
	l.questions[id] = answer
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.questions, id)
	}()
	q.ID = id
	go l.send(agentproto.FromServer{Question: &q})
	select {
	case a := <-answer:
		return a, nil
	case <-ctx.Done():
		return agentproto.Answer{}, errNoLink
	}
}
