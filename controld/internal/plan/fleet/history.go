package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// announce says that a revision has become the current one.
func (p *pass) announce() {
	current := p.r.History.Current()
	if p.stored.OwnerStatus().Revision == current.Number {
		return
	}
	words := fmt.Sprintf("revision %d is rolling out", current.Number)
	if current.Note != "" {
		words += " (" + current.Note + ")"
	}
	if current.User != "" {
		words += ", by " + current.User
	}
	if current.Message != "" {
		words += ": " + current.Message
	}
	p.Note(p.r.Owner, reason.RolloutStarted, "%s", words)
}

// record writes to the history how the current revision has fared.
func (p *pass) record() {
	r, h := p.r, new(*p.r.History)
	current := *h.Current()
	if p.course.Converged {
		if names := revision.SecretsOf(revision.Outdated(h, h.Converged)); len(names) > 0 {
			p.Note(r.Owner, reason.SecretsRolledOut, "the new value of %s has reached %s", reason.Names(names), p.reach())
		}
		h.Converged = h.Converge
	}
	if p.course.Complete && (!current.Completed || current.Returning && !r.Members.Any(p.mending)) && r.Replicas > 0 {
		current.Completed, current.Returning, current.Stopped, current.Failed = true, false, current.Failed, ""
		p.Note(r.Owner, reason.RolloutComplete, "revision %d has reached %s", current.Number, p.reach())
	} else if p.course.Stopped != nil && !current.Completed && current.Failed == "" {
		current.Failed = p.course.Stopped.Message
	}
	if len(h.FormerSecrets) > 0 {
		h.FormerSecrets = revision.StillHeld(h, state.Machines.InFleet(p.d, r.Ref))
	}
	was := r.History
	if current.Completed == was.Current().Completed && current.Returning == was.Current().Returning && current.Failed == was.Current().Failed && h.Converged == was.Converged && len(h.FormerSecrets) == len(was.FormerSecrets) {
		return
	}
	h.Revisions = slices.Clone(h.Revisions)
	*h.Current(), r.History = current, h
	state.Histories.Put(p.d, state.Fit(p.d, h))
}

// mending reports whether a machine has yet to serve again, and will with no operator. A return is not complete until then.
func (p *pass) mending(m *roster.Member) bool {
	return m.Counted() && !m.Available && !m.Pinned() && !p.r.NeedsOperator(m)
}

// reach says which machines have a change that has completed.
func (p *pass) reach() string {
	if left := p.r.Members.Filter(func(m *roster.Member) bool { return m.Counted() && !m.HasChange() }); len(left) > 0 {
		return "every machine but " + left.Names()
	}
	return "every machine"
}

func (p *pass) rollBack() bool {
	r, good := p.r, p.course.RollBack
	h, owner := new(*r.History), state.CopyOwner(p.stored)
	var undone []string
	if good != nil {
		undone = append(undone, fmt.Sprintf("revision %d was rolled back to revision %d", r.Status.Revision, good.Number))
	}
	if p.course.RollBackSecrets {
		for _, name := range revision.RollBackSecrets(p.d, h, int64(p.d.Version())) {
			undone = append(undone, name+" was rolled back to the value that last rolled out")
		}
		owner.OwnerStatus().Rollout, owner.OwnerStatus().FailedStarts = nil, nil
	}
	switch {
	case len(undone) == 0:
		return false
	case good != nil && revision.Undo(p.d, owner, h, good, revision.Itself, r.Now) != nil:
		return false
	case good == nil && revision.Repeat(p.d, owner, h, strings.Join(undone, ", and "), r.Now) != nil:
		return false
	}
	why := strings.Join(undone, ", and ") + ": " + p.course.Stopped.Message
	h = new(*h)
	h.RolledBack = why
	state.Histories.Put(p.d, h)
	p.Warn(owner, reason.RolledBack, "%s", why)
	return true
}
