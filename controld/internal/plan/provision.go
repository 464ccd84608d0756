package plan

import (
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/cloud"
	"github.com/skein-fleet/skein/controld/internal/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/reason"
	"github.com/skein-fleet/skein/controld/internal/revision"
	"github.com/skein-fleet/skein/controld/internal/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// provision gets a machine its instance and keeps that instance's tags right.
func (p *machinePlan) provision() {
	s := &p.m.Status
	switch {
	case s.Instance.ID == 0:
		p.create()
	case !s.Instance.Gone:
		p.confirmAbsence()
		p.checkOnStart()
		p.retag()
	}
}

func (p *machinePlan) create() {
	p.m.Status.Instance.Tags = lifecycle.Provider(p.m).Tags
	refusal := p.Refusals[p.m.Labels[v1.LabelSet]]
	switch {
	case p.seen.Foreign != 0:
		p.Trouble(reason.LabelTaken, fmt.Sprintf("instance %d has this machine's label but not the tag %s, so it is left alone", p.seen.Foreign, p.cluster.Tag()),
			"you give it that tag, rename it, or delete this machine")
	case refusal.Err != nil:
		p.CallFailed("Linode refuses to create the instance", refusal.Err)
	case p.seen.Err == nil:
		p.Wait(reason.Creating, "the create is queued or under way", "Linode answers; calls are paced to its rate limit")
	}
	if p.m.Status.Agent != nil {
		p.seek()
		return
	}
	// A create with an unknown outcome may have worked, so look before trying
	// again. The first listing does that for all that an earlier leader left.
	if !p.seen.UnsettledAt.IsZero() && !p.Listed {
		return
	}
	if p.seen.SoughtAt.Before(p.seen.UnsettledAt) {
		p.call(cloud.Call{Op: cloud.OpFind, Label: p.m.Status.Instance.Label})
		return
	}
	if spec := p.createSpec(); spec != nil {
		p.call(cloud.Call{Op: cloud.OpCreate, Label: p.m.Status.Instance.Label, Create: spec})
	}
}

// seek looks for an instance whose agent enrolled before its create was answered.
// That agent spent the machine's secret, so a second instance could never join.
func (p *machinePlan) seek() {
	lostAt := latest(p.Since, p.seen.HeardAt).Add(p.Silence())
	if lifecycle.Silent(p.m) && !p.seen.SoughtAt.Before(lostAt) && p.seen.Foreign == 0 && !p.m.Spec.Protected {
		p.m = lifecycle.MarkForRemoval(p.m, v1.Removal{Reason: string(reason.InstanceGone)}, p.Now)
		p.Note(p.m, reason.InstanceGone, "chosen for removal: its agent is silent and no instance has its label")
	} else if p.passed(p.Now, p.seen.SoughtAt.Add(p.Heartbeat)) {
		p.call(cloud.Call{Op: cloud.OpFind, Label: p.m.Status.Instance.Label})
	}
}

// createSpec holds the user's own user data only: the secret part is added
// where the call is made.
func (p *machinePlan) createSpec() *cloud.CreateSpec {
	v := lifecycle.Provider(p.m)
	target, ok := revision.Find(state.HistoryOf(p.d, p.fleet), p.m)
	if !ok {
		return nil // Its revision is long gone, and the fleet is about to drop it.
	}
	spec := &cloud.CreateSpec{
		Region: v.Region, Type: v.Type, Image: v.Image,
		Tags:           append([]string{p.cluster.Tag()}, p.m.Status.Instance.Tags...),
		AuthorizedKeys: target.Value().AuthorizedKeys, AuthorizedUsers: target.Value().AuthorizedUsers,
		PrivateIP: revision.IsSet(v.PrivateIP), FirewallID: v.FirewallID,
		DiskEncryption: v.DiskEncryption, BackupsEnabled: revision.IsSet(v.BackupsEnabled),
		UserData: target.Value().UserData,
	}
	if v.VPC != nil {
		spec.SubnetID, spec.NAT1To1 = v.VPC.SubnetID, v.VPC.NAT1To1
	}
	if revision.IsSet(v.AntiAffinity) {
		group := state.Groups.Get(p.d, p.m.Status.Instance.PlacementGroup)
		if group == nil {
			p.Waits = nil
			p.Wait(reason.PlacementGroup, "the machine has no placement group yet", "Skein has made one with room")
			return nil
		}
		spec.GroupID = group.ID
	}
	return spec
}

// checkOnStart asks about an instance whose agent is late, at ages that double.
// A start on time costs no call, and a listing since then counts as the answer.
func (p *machinePlan) checkOnStart() {
	s := &p.m.Status
	if s.Agent != nil || s.Failure != nil || s.Instance.Adopted {
		return
	}
	timeout := p.owner.SetSpec().Health.StartupTimeout.Std()
	for age := timeout / 4; age > 0 && age < timeout; age *= 2 {
		due := s.Instance.FoundAt.Add(age)
		if p.passed(p.Now, due) && p.seen.InstanceAt.Before(due) {
			p.call(cloud.Call{Op: cloud.OpGet})
		}
	}
}

// retag adds the template's tags and removes those that the template dropped.
// Tags that others put on the instance are theirs.
func (p *machinePlan) retag() {
	s, found := &p.m.Status.Instance, p.seen.Instance
	want := lifecycle.Provider(p.m).Tags
	// An adopted instance is given the tag once. After that, a missing tag is
	// somebody's decision, and may mean that the instance is no longer ours.
	claiming := s.Adopted && p.m.Status.Agent == nil
	if s.Untagged && !claiming {
		p.untagged()
		return
	}
	if found == nil {
		if claiming || !slices.Equal(s.Tags, want) {
			p.call(cloud.Call{Op: cloud.OpGet})
		}
		return
	}
	var add, remove []string
	for _, tag := range append([]string{p.cluster.Tag()}, want...) {
		if !cloud.HasTag(found.Tags, tag) {
			add = append(add, tag)
		}
	}
	for _, tag := range s.Tags {
		if cloud.HasTag(found.Tags, tag) && !cloud.HasTag(want, tag) {
			remove = append(remove, tag)
		}
	}
	if len(add)+len(remove) == 0 {
		s.Tags = want
		return
	}
	s.Tags = slices.Concat(want, remove)
	p.call(cloud.Call{Op: cloud.OpRetag, AddTags: add, RemoveTags: remove})
}

func (p *machinePlan) untagged() {
	p.Trouble(reason.Untagged, fmt.Sprintf("instance %d has lost the tag %s, so Skein will not change or delete it", p.m.Status.Instance.ID, p.cluster.Tag()),
		"you put the tag back, or run `skein release "+v1.RefOf(p.m).String()+"`")
}
