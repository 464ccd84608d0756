// Package instance decides about a machine's Linode instance: making it, finding
// it, tagging it, and deleting or releasing it. Only here does a 404 mean that
// the instance is gone.
package instance

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Provision gets a machine its instance and keeps that instance's tags right.
func Provision(p *plan.Step, attachments []plan.Attachment) {
	s := &p.M.Status
	switch {
	case s.Instance.ID == 0:
		create(p, attachments)
	case !s.Instance.Gone:
		ConfirmAbsence(p)
		checkOnStart(p)
		retag(p)
	}
}

func create(p *plan.Step, attachments []plan.Attachment) {
	p.M.Status.Instance.Tags = lifecycle.Provider(p.M).Tags
	refusal := p.Refusals[p.M.Labels[v1.LabelSet]]
	switch {
	case p.Seen.Foreign != 0:
		p.Trouble(reason.LabelTaken, fmt.Sprintf("instance %d has this machine's label but not the tag %s, so it is left alone", p.Seen.Foreign, p.Cluster.Tag()),
			"you give it that tag, rename it, or delete this machine")
	case refusal.Err != nil:
		p.CallFailed("Linode refuses to create the instance", refusal.Err)
	case p.Seen.Err == nil:
		p.Wait(reason.Creating, "the create is queued or under way", "Linode answers; calls are paced to its rate limit")
	}
	if p.M.Status.Agent != nil {
		seek(p)
		return
	}
	// A create with an unknown outcome may have worked, so look before trying
	// again. The first listing does that for all that an earlier leader left.
	if !p.Seen.Writes.UnsettledAt.IsZero() && !p.Listed {
		return
	}
	if p.Seen.SoughtAt.Before(p.Seen.Writes.UnsettledAt) {
		find(p)
		return
	}
	spec, types := createSpec(p)
	if spec == nil {
		return
	}
	for _, a := range attachments {
		if a.Prepare != nil && !a.Prepare(p, spec) {
			p.Waits = slices.DeleteFunc(p.Waits, func(w v1.Wait) bool { return reason.Creating.Is(w.Reason) })
			return
		}
	}
	answered := func(d *state.Draft, w *plan.World, a plan.Answer) plan.Next { return created(d, w, a, types) }
	p.Ask(plan.Request{Call: cloud.Call{Op: cloud.OpCreate, Label: p.M.Status.Instance.Label, Create: spec}, Paced: afterRefusal, Answered: answered})
}

// seek looks for an instance whose agent enrolled before its create was answered.
// That agent spent the machine's secret, so a second instance could never join.
func seek(p *plan.Step) {
	lostAt := plan.Latest(p.WatchedSince(p.M), p.Seen.HeardAt).Add(p.Silence())
	if lifecycle.Silent(p.M) && !p.Seen.SoughtAt.Before(lostAt) && p.Seen.Foreign == 0 && !p.M.Spec.Protected {
		p.M = lifecycle.MarkForRemoval(p.M, v1.Removal{Reason: string(reason.InstanceGone)}, p.Now)
		p.Note(p.M, reason.InstanceGone, "chosen for removal: its agent is silent and no instance has its label")
	} else if p.Due(p.Seen.SoughtAt.Add(p.Heartbeat)) {
		find(p)
	}
}

// createSpec holds the user's own user data only: the secret part is added
// where the call is made. Types are those to try, in order.
func createSpec(p *plan.Step) (spec *cloud.CreateSpec, types []string) {
	v := lifecycle.Provider(p.M)
	h := state.HistoryOf(p.State, v1.RefOf(p.Owner))
	target, ok := revision.Find(h, p.M)
	if !ok {
		return nil, nil // Its revision is long gone, and the fleet is about to drop it.
	}
	types = append([]string{v.Type}, slices.DeleteFunc(slices.Clone(target.Value().FallbackTypes), func(t string) bool { return t == v.Type })...)
	access := revision.Settings(h.Current(), v.Region) // An earlier revision may name people who have left.
	spec = &cloud.CreateSpec{
		Region: v.Region, Type: chooseType(p.World, p.M.Labels[v1.LabelSet], types), Image: v.Image,
		Tags:           append([]string{p.Cluster.Tag()}, p.M.Status.Instance.Tags...),
		AuthorizedKeys: access.AuthorizedKeys, AuthorizedUsers: access.AuthorizedUsers,
		PrivateIP: revision.IsSet(v.PrivateIP), FirewallID: v.FirewallID,
		DiskEncryption: v.DiskEncryption, BackupsEnabled: revision.IsSet(v.BackupsEnabled),
		UserData: target.Value().UserData, Hostname: p.M.Name,
	}
	if v.VPC != nil {
		spec.SubnetID, spec.NAT1To1 = v.VPC.SubnetID, v.VPC.NAT1To1
	}
	return spec, types
}

// checkOnStart asks about an instance whose agent is late, at ages that double.
// A start on time costs no call, and a listing since then counts as the answer.
func checkOnStart(p *plan.Step) {
	s := &p.M.Status
	if s.Agent != nil || s.Failure != nil || s.Instance.Adopted {
		return
	}
	timeout := p.Owner.SetSpec().Health.StartupTimeout.Std()
	for age := timeout / 4; age > 0 && age < timeout; age *= 2 {
		due := s.Instance.FoundAt.Add(age)
		if p.Due(due) && p.Seen.InstanceAt.Before(due) {
			Look(p)
		}
	}
}
