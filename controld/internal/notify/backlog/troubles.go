package backlog

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// tellTroubles sends the difference between what stands and what the notifier has been told.
func (p *pass) tellTroubles(standing []state.Trouble, ended map[state.Trouble]string) {
	var still []state.Trouble
	open := map[state.Trouble]bool{}
	for _, t := range p.Open {
		words, justEnded := ended[t]
		switch {
		case !p.wants(t):
		// An earlier leader may have told of trouble that it could not store.
		case p.ledger.Stands(t), !justEnded && !p.next.Passed(p.w.Now, p.w.TermStart.Add(p.w.Relearning())):
			still, open[t] = append(still, t), true
		default:
			p.sendPaced(p.news(v1.NotifyTroubleEnded, t.About, t.Reason, cmp.Or(words, "the trouble has ended")))
		}
	}
	for _, t := range standing {
		if open[t] || !p.wants(t) {
			continue
		}
		if message := p.describe(t); message != "" {
			still = append(still, t)
			p.sendPaced(p.news(v1.NotifyTrouble, t.About, t.Reason, message))
		}
	}
	p.Open = still
}

func (p *pass) wants(t state.Trouble) bool {
	spec := &p.notifier.Spec
	followed := follows(spec, fleetIn(t.About)) || trouble.RuleOf(t.Reason).Shared && t.About == v1.Ref{}
	return followed && slices.Contains(spec.Events, v1.TopicTrouble) && t.About != v1.RefOf(p.notifier)
}

func (p *pass) describe(t state.Trouble) string {
	message, until, more := p.ledger.Words(t)
	switch {
	case message == "":
	case !follows(&p.notifier.Spec, fleetIn(t.About)) && !reason.Frozen.Is(t.Reason): // Its words can name another team's machine.
		return "the whole cluster has this trouble, until " + until
	case more > 0:
		return fmt.Sprintf("%s (%d more in this fleet have trouble with this reason)", message, more)
	}
	return message
}
