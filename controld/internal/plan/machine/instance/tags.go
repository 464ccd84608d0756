package instance

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// retag adds the template's tags and removes those that the template dropped.
// Tags that others put on the instance are theirs.
func retag(p *plan.Step) {
	s, found := &p.M.Status.Instance, p.Seen.Instance
	want := lifecycle.Provider(p.M).Tags
	// An adopted instance is given the tag once. After that, a missing tag is
	// somebody's decision, and may mean that the instance is no longer ours.
	claiming := s.Claiming || s.Adopted && p.M.Status.Agent == nil
	if s.Untagged && !claiming {
		ExplainUntagged(p)
		return
	}
	if found == nil || retagUnconfirmed(p) {
		if claiming || !slices.Equal(s.Tags, want) || found != nil {
			Look(p)
		}
		return
	}
	add := each.Where(append([]string{p.Cluster.Tag()}, want...), func(tag string) bool { return !cloud.HasTag(found.Tags, tag) })
	remove := each.Where(s.Tags, func(tag string) bool { return cloud.HasTag(found.Tags, tag) && !cloud.HasTag(want, tag) })
	if len(add)+len(remove) == 0 {
		s.Tags = want
		return
	}
	s.Tags = slices.Concat(want, remove)
	changeTags(p, add, remove)
}

// ExplainUntagged says why an instance without the cluster's tag is left alone.
func ExplainUntagged(p *plan.Step) {
	p.Trouble(reason.Untagged, fmt.Sprintf("instance %d has lost the tag %s, so Skein will not change or delete it", p.M.Status.Instance.ID, p.Cluster.Tag()),
		"you put the tag back, or run `skein release "+v1.RefOf(p.M).String()+"`")
}

func retagUnconfirmed(p *plan.Step) bool { return !p.Seen.Writes.Before(p.Seen.InstanceAt) }

func changeTags(p *plan.Step, add, remove []string) {
	call := cloud.Call{Op: cloud.OpRetag, AddTags: add, RemoveTags: remove}
	if p.Due(p.Seen.Writes.RepeatAt(call, 2*time.Second)) {
		p.Ask(plan.Request{Call: call, Answered: retagged})
	}
}
