package owned

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// shared is one reason for which machines wait.
type shared struct {
	// wait is that of the machine that has waited longest.
	wait    v1.Wait
	longest *v1.Machine
	count   int
	// mixed is true if the machines differ in their words, their age or their deadline.
	mixed bool
}

// MachineWaits gives one wait for each reason that machines have, so that a status
// stays small. It speaks for several machines only if their waits are equal.
func MachineWaits(members roster.Members) (summary reason.Waits) {
	var reasons []shared
	for _, m := range members {
		for j, w := range m.Status.Waiting {
			alike := func(other v1.Wait) bool { return other.Reason == w.Reason && other.Trouble == w.Trouble }
			if reason.Frozen.Is(w.Reason) || reason.Queued.Is(w.Reason) || slices.ContainsFunc(m.Status.Waiting[:j], alike) {
				continue
			}
			if i := slices.IndexFunc(reasons, func(s shared) bool { return alike(s.wait) }); i >= 0 {
				reasons[i].add(m.Machine, w)
			} else {
				reasons = append(reasons, shared{wait: w, longest: m.Machine, count: 1})
			}
		}
	}
	for _, s := range reasons {
		s.wait.Message = s.who() + ": " + s.wait.Message
		summary.Repeat(s.longest, s.wait)
	}
	return summary
}

// add compares whole seconds, which is all that a stored wait keeps.
func (s *shared) add(m *v1.Machine, w v1.Wait) {
	s.count++
	s.mixed = s.mixed || w.Message != s.wait.Message || w.Until != s.wait.Until || w.Since.Unix() != s.wait.Since.Unix()
	if w.Since.Unix() < s.wait.Since.Unix() {
		s.wait, s.longest = w, m
	}
}

func (s *shared) who() string {
	switch {
	case s.mixed:
		return fmt.Sprintf("%s (the first of %d machines with this reason)", s.longest.Name, s.count)
	case s.count > 1:
		return fmt.Sprintf("%s and %d more", s.longest.Name, s.count-1)
	}
	return s.longest.Name
}
