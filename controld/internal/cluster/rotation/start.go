package rotation

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Commit makes an edit, with an audit entry that says what it is.
type Commit func(what string, edit func(*state.Draft) error) error

func refuseSecond(r state.Reader) error {
	if first := state.Rotating(r); first != nil {
		return refuse.Conflict("another rotation must end first: %s", reason.Rotation(first.Status))
	}
	return nil
}

func caID(cert []byte) string { return certs.Fingerprint(cert)[:12] }

// Start begins a rotation, on the leader. A request that is repeated starts no second one.
func (r *Rotator) Start(ctx context.Context, of v1.Rotated, user string, req v1.ClusterRequest, commit Commit) error {
	view := r.node.Store.View()
	if last := state.LastRotation(view); last != nil && last.Status.ID == req.RequestID {
		return nil
	}
	p, err := Propose(view, r.node.Dir.Key, of, user, req, time.Now())
	if err != nil {
		return err
	}
	failures := map[string]error{}
	for server, reply := range r.askOffer(ctx, patience, offer{p.Key}) {
		failures[server.Name] = failureOf(reply.Err)
	}
	return commit("started a rotation of the "+string(of), func(d *state.Draft) error { return p.Begin(d, failures) })
}

// Proposal is a rotation that every server must be offered before it begins.
type Proposal struct {
	// Key is the file of the new cluster key, if that is what will change.
	Key    []byte
	record state.Rotation
	after  step
}

// Propose makes the new key or CA.
func Propose(r state.Reader, present *state.ClusterKey, of v1.Rotated, user string, req v1.ClusterRequest, now time.Time) (p Proposal, err error) {
	if err := refuseSecond(r); err != nil {
		return p, err
	}
	s := v1.RotationStatus{ID: cmp.Or(req.RequestID, rand.Text()), Of: of, Phase: phases[of][0], By: user, StartedAt: metav1.NewTime(now)}
	if c := state.ClusterOf(r); of == v1.RotatedKey {
		key := state.NewClusterKey()
		p.Key, s.From, s.To = key.File(), present.ID(), key.ID()
	} else {
		p.record.NextCert, p.record.NextKey, err = certs.NewSuccessor(c.ID, now)
		s.From, s.To, s.Hold = caID(c.CACert), caID(p.record.NextCert), req.Hold
	}
	p.record.Status, p.after = s, stepOf(state.LastRotation(r))
	return p, err
}

// Begin records the rotation, if every server took the offer. Failures has each one's answer.
func (p Proposal) Begin(d *state.Draft, failures map[string]error) error {
	if err := refuseSecond(d); err != nil {
		return err
	} else if stepOf(state.LastRotation(d)) != p.after {
		return refuse.Conflict("another rotation has just ended; run this again if you need one more")
	}
	if what, _ := awaited(d, &p.record, Confirmations{Servers: failures}); what != "" {
		return refuse.Conflict("nothing was changed, because a rotation needs every server, and one did not confirm: %s", what)
	}
	if last := state.LastRotation(d); last != nil {
		p.record.Status.KeyUncopiedSince = last.Status.KeyUncopiedSince
	}
	state.Rotations.Put(d, &p.record)
	return nil
}

// Release lets a rotation of the CA go on, past its hold or, with force, past the agents that it awaits.
func Release(d *state.Draft, force bool) error {
	r := state.Rotating(d)
	if r == nil || r.Status.Of != v1.RotatedCA {
		return refuse.Conflict("no rotation of the CA is under way; start one with `skein cluster rotate-ca`")
	}
	r = new(*r)
	r.Status.Hold, r.Status.Held, r.Status.Waiting, r.Force = false, false, "", r.Force || force
	state.Rotations.Put(d, r)
	return nil
}

// KeyCopied records that an operator knows of the present key. An id that is not empty must be the last rotation's.
func KeyCopied(d *state.Draft, id string) error {
	last := state.LastRotation(d)
	switch {
	case last == nil || last.Status.KeyUncopiedSince == nil && last.Status.Phase == v1.RotationDone:
		return nil
	case last.Status.Of == v1.RotatedKey && last.Status.Phase != v1.RotationDone:
		return refuse.Conflict("the servers may not all have the new key yet, so copy it once this has ended: %s", reason.Rotation(last.Status))
	case id != "" && id != last.Status.ID:
		return refuse.Conflict("another rotation has followed this one; see `skein cluster status`")
	}
	last = new(*last)
	last.Status.KeyUncopiedSince = nil
	state.Rotations.Put(d, last)
	return nil
}
