package plan

import (
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Seen is what the leader has observed of one machine.
type Seen struct {
	Report *agentproto.Report
	// HeardAt is zero if this leader has not heard the agent.
	HeardAt time.Time
	// RevisionAt is when its agent first reported the revision that it has now.
	RevisionAt time.Time
	// NotReadySince is when its checks were first seen failing.
	NotReadySince time.Time
	// HurtByChange is true if they fail since a change. Only then does the next change start NotReadySince over.
	HurtByChange bool
	// Samples are its agent's last, as of SampledAt.
	Samples   []agentproto.Sample
	SampledAt time.Time
	// PeersReach is true while a peer reaches its gossip port, or a port of its readiness checks.
	PeersReach bool

	// Instance is Linode's answer to a question asked at InstanceAt.
	Instance   *cloud.Instance
	InstanceAt time.Time
	// LinodeWorkAt is when it was last seen in maintenance or a transition.
	LinodeWorkAt time.Time
	// Unlisted is true if a listing left it out; Gone, if a GET then said 404.
	Unlisted, Gone bool

	// Writes are its creates with an unknown outcome, and the changes to its tags.
	Writes Writes
	// SoughtAt is when a search for its label last began that found nothing.
	SoughtAt time.Time
	// Foreign is an instance that has its label and not the cluster's tag.
	Foreign int
	// DeletedAt is when Linode last accepted its delete.
	DeletedAt time.Time
	// Shutdown is how the calls to shut it down have gone.
	Shutdown Shutdown
	// RebootAt is when a call to reboot it last ended that may have had its effect.
	RebootAt time.Time

	// VPCAddress is Linode's answer, once it has been asked for.
	VPCAddress string

	// Inquiry is its fleet's last question about its instance, if that failed.
	Inquiry Trouble

	// Busy is true while a call for it is out.
	Busy bool
	// Trouble is its last call, if that failed. FailedOp is what it was, and
	// Doing says so in words.
	Trouble
	FailedOp cloud.Op
	Doing    string
}

// Shutdown is what is known of the calls to shut an instance down.
type Shutdown struct {
	// First is when Linode first said how the instance was after one. Last is when the last one ended.
	First, Last time.Time
	Failed      bool
}

var unseen Seen

// SeenOf returns what has been observed of a machine, which may be nothing.
func (w *World) SeenOf(m *v1.Machine) *Seen {
	if s := w.Seen[string(m.UID)]; s != nil {
		return s
	}
	return &unseen
}

// Saw records an instance, unless a later question has already been answered.
func (s *Seen) Saw(instance cloud.Instance, askedAt, now time.Time) {
	s.Unlisted = false
	if askedAt.Before(s.InstanceAt) {
		return
	}
	if s.Instance == nil && (s.FailedOp == cloud.OpCreate || s.FailedOp == cloud.OpFind) {
		s.Trouble = Trouble{}
	}
	s.Instance, s.InstanceAt = &instance, askedAt
	if cloud.InTransition(instance.Status) {
		s.LinodeWorkAt = now
	}
}

// Unconfirmed returns what has yet to say, since t, that a machine serves: its
// agent, and the NodeBalancer ports in its spec.
func (w *World) Unconfirmed(m *v1.Machine, t time.Time) (lacking []Subject) {
	if w.SeenOf(m).HeardAt.Before(t) {
		lacking = append(lacking, Subject{OfAgent, string(m.UID)})
	}
	return append(lacking, w.Unlisted(m, t)...)
}

// Unlisted returns the ports in a machine's spec that have not been listed since t.
func (w *World) Unlisted(m *v1.Machine, t time.Time) (lacking []Subject) {
	for _, nb := range lifecycle.Provider(m).NodeBalancers {
		if port := w.Ports[lifecycle.PortOf(nb)]; port == nil || port.ListedAt.Before(t) {
			lacking = append(lacking, PortSubject(lifecycle.PortOf(nb)))
		}
	}
	return lacking
}
