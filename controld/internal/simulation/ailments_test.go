package simulation

import (
	"slices"
	"time"
)

// The harms that a version can do. The first shows at once, and the others after the world's harmDelay.
const (
	// An image never starts its agent, a config run fails, and a check never passes.
	fails   = "bad"
	cuts    = "cuts"
	sickens = "sickens"
	// Only a NodeBalancer can tell that the service is down.
	downs = "downs"
)

var harms = []string{fails, cuts, sickens, downs}

// reassess starts or ends a machine's harm, after a change has reached it.
func (w *world) reassess(in *instance) {
	a, harm := in.agent, ""
	for _, version := range []string{in.Image, a.bundle, a.secret, a.check, a.app} {
		if slices.Contains(harms, version) {
			harm = version
		}
	}
	if harm == a.harm || w.suffers(a, cuts) {
		return
	}
	if a.harm, a.harmAt = harm, w.now.Add(w.harmDelay); harm != "" {
		w.logf("instance %d runs a version that %s", in.ID, harm)
		a.failed, w.checks.reached[in.ID] = true, true
		w.after(w.harmDelay, func() {
			// A firewall rule may leave gossip alone.
			if w.speak(in); w.suffers(a, cuts) && w.peersSeeTheCut {
				w.setVouched(in, true)
			}
		})
	}
}

func (w *world) suffers(a *agent, harm string) bool { return a.harm == harm && !w.now.Before(a.harmAt) }

func (w *world) passesChecks(a *agent) bool {
	return !a.sick && !a.stopped && a.check != fails && a.app != fails && !w.suffers(a, sickens)
}

// listens reports whether an instance's service answers.
func (w *world) listens(in *instance) bool {
	a := in.agent
	return a != nil && !a.down && in.Status == "running" && a.report.Revision != "" && w.passesChecks(a) && !w.suffers(a, downs)
}

type ailment string

const (
	cutOff        ailment = "cut off"
	dead          ailment = "dead"
	seenByPeers   ailment = "seen only by its peers"
	failingChecks ailment = "failing its checks"
	overloaded    ailment = "overloaded"
	cannotDrain   ailment = "unable to drain"
	liar          ailment = "lying about its drain"
	inMaintenance ailment = "in maintenance"
	deletedByHand ailment = "deleted by hand"
)

var ailments = []ailment{cutOff, dead, seenByPeers, failingChecks, cannotDrain, liar, inMaintenance, deletedByHand}

func (w *world) afflict(in *instance, how ailment, span time.Duration) {
	a := in.agent
	if a == nil || in.deleting || in.off {
		return
	}
	w.logf("instance %d is %s for %s", in.ID, how, span)
	a.failed, w.checks.troubled = true, true
	switch how {
	case cutOff:
		a.cut = true
	case dead:
		a.cut, in.Status, in.wasOffline = true, "offline", true
	case seenByPeers:
		a.cut = true
		w.setVouched(in, true)
	case failingChecks:
		a.sick = true
	case overloaded:
		a.sick, a.overloaded = true, true
	case cannotDrain:
		a.stuck = true
	case liar:
		a.lying = true
	case inMaintenance:
		a.cut, in.maintenance, in.Status = true, w.now, pick(w, "running", "migrating")
	case deletedByHand:
		w.linode.destroy(in)
	default:
		panic("no such ailment: " + how)
	}
	w.after(span, func() { w.mend(in) })
}

// mend ends whatever ails a machine.
func (w *world) mend(in *instance) {
	in.maintenance = time.Time{}
	a := in.agent
	if a == nil || in.deleting || in.off {
		return
	}
	if a.stuck || a.lying {
		a.report.Drain = nil
	}
	a.cut, a.sick, a.overloaded, a.stuck, a.lying, in.Status = false, false, false, false, false, "running"
	w.setVouched(in, false)
}
