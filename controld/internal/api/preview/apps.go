package preview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/prepare"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// appNotes say what comes before a change, and what an application lays open.
func (w Write) appNotes(o *Outlook, was, is v1.Owner) (notes []string) {
	h := state.HistoryOf(w.After, o.Ref)
	if h == nil || is.GetDeletionTimestamp() != nil {
		return w.orphanedJobs(o)
	}
	current, moves := h.Current(), o.Whole.Create+len(o.Whole.Replace)+len(o.Whole.InPlace) > 0
	if awaited := prepare.Awaited(w.After, is); len(awaited) > 0 && moves && !reason.Has(o.thawed.Waits, reason.AfterFleet) && (!current.Completed || h.Converged != h.Converge) {
		notes = append(notes, "the change first waits for the rollout of "+reason.Names(each.Map(awaited, func(o v1.Owner) string { return v1.RefOf(o).String() })))
	}
	if attempt := revision.AwaitedRelease(w.After, o.Ref, h); attempt > 0 {
		notes = append(notes, w.releaseNote(o, is, h, attempt)...)
	} else if before := state.HistoryOf(w.Before, o.Ref); before != nil && v1.ReleaseOf(is) != nil && before.Current().Number != current.Number {
		notes = append(notes, "no release command runs, since this returns to an earlier revision; what later ones did, such as a migration, stays")
	}
	return append(notes, w.portNotes(o, was, is)...)
}

func (w Write) orphanedJobs(o *Outlook) []string {
	jobs := each.Where(state.Jobs.List(w.After), func(j *v1.Job) bool { return j.Spec.Fleet == o.Ref.Name })
	if len(jobs) == 0 {
		return nil
	}
	return []string{"these jobs stay, and will have no fleet to run on: " + reason.Names(each.Map(jobs, (*v1.Job).GetName))}
}

func (w Write) releaseNote(o *Outlook, is v1.Owner, h *state.History, attempt int32) []string {
	command := text.Line(strings.Join(v1.ReleaseOf(is).Command, " "), 100)
	switch last := revision.LastRelease(state.RunsOf(w.After, o.Ref), h); {
	case last != nil && last.Attempt == attempt: // It has started already.
		return nil
	case w.servedBeforeRestore(o.Ref, h.Current()):
		return []string{"no release command runs, since machines served this revision before the cluster was restored"}
	case *is.SetSpec().Replicas == 0:
		return []string{"the release command (" + command + ") runs once the fleet has a machine"}
	}
	return []string{"the release command (" + command + ") runs on one machine, before any serves the new revision"}
}

func (w Write) servedBeforeRestore(fleet v1.Ref, rev *state.Revision) bool {
	hashes := map[string]v1.MachineRevision{}
	return w.Env.World != nil && slices.ContainsFunc(state.Machines.InFleet(w.After, fleet), func(m *v1.Machine) bool {
		domain := m.Spec.FailureDomain
		if _, known := hashes[domain]; !known {
			hashes[domain] = revision.In(rev, domain).Hashes
		}
		return prepare.ServesUnrecorded(w.Env.World, m, hashes[domain])
	})
}

// portNotes name an application's port that anyone can reach, when the write is what opens it.
func (w Write) portNotes(o *Outlook, was, is v1.Owner) []string {
	port, open := openPort(w.After, is)
	if former, wasOpen := openPort(w.Before, was); !open || wasOpen && former == port && len(w.changes(o.Ref)) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("port %d is open to the world, since the application uses the host's network; a Cloud Firewall in firewallID closes it", port)}
}

func openPort(r state.Reader, o v1.Owner) (port int, open bool) {
	if o == nil || o.SetSpec().Template.Spec.App == nil {
		return 0, false
	}
	port = o.SetSpec().Template.Spec.App.Port
	return port, port != 0 && slices.ContainsFunc(admit.Targets(r, v1.RefOf(o)), func(t revision.Target) bool {
		v := t.Value()
		return v.FirewallID == 0 && (v.VPC == nil || v.VPC.NAT1To1)
	})
}
