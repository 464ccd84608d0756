package rotation

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Commit makes an edit, with an audit entry that says what it is.
type Commit func(what string, edit func(*state.Draft) error) error

func refuseSecond(r state.Reader) error {
	if first := state.Rotating(r); first != nil {
		return admit.Conflict("another rotation must end first: %s", reason.Rotation(first.Status))
	}
	return nil
}

func caID(cert []byte) string { return certs.Fingerprint(cert)[:12] }

// Start begins a rotation, on the leader. A request that is repeated starts no second one.
func (r *Rotator) Start(ctx context.Context, of v1.Rotated, user string, req v1.ClusterRequest, commit Commit) error {
	view, now := r.node.Store.View(), time.Now()
	if last := state.LastRotation(view); last != nil && last.Status.ID == req.RequestID {
		return nil
	} else if err := refuseSecond(view); err != nil {
		return err
	}
	record := &state.Rotation{Status: v1.RotationStatus{ID: cmp.Or(req.RequestID, rand.Text()), Of: of, Phase: phases[of][0], By: user, StartedAt: metav1.NewTime(now)}}
	var o offer
	if c := state.ClusterOf(view); of == v1.RotatedKey {
		key := state.NewClusterKey()
		o.Key, record.Status.From, record.Status.To = key.File(), r.node.Dir.Key.ID(), key.ID()
	} else {
		var err error
		if record.NextCert, record.NextKey, err = certs.NewSuccessor(c.ID, now); err != nil {
			return err
		}
		record.Status.From, record.Status.To, record.Status.Hold = caID(c.CACert), caID(record.NextCert), req.Hold
	}
	_, failures := askAll(ctx, r, offerPath, r.keep, o)
	return commit("started a rotation of the "+string(of), func(d *state.Draft) error {
		if err := refuseSecond(d); err != nil {
			return err
		} else if stepOf(state.LastRotation(d)) != stepOf(state.LastRotation(view)) {
			return admit.Conflict("another rotation has just ended; run this again if you need one more")
		}
		if what, _ := awaited(d, record, confirmations{servers: failures}); what != "" {
			return admit.Conflict("nothing was changed, because a rotation needs every server, and so %s", what)
		}
		if last := state.LastRotation(d); last != nil {
			record.Status.KeyUncopiedSince = last.Status.KeyUncopiedSince
		}
		state.Rotations.Put(d, record)
		return nil
	})
}

// Release lets a rotation of the CA go on, past its hold or, with force, past the agents that it awaits.
func Release(d *state.Draft, force bool) error {
	r := state.Rotating(d)
	if r == nil || r.Status.Of != v1.RotatedCA {
		return admit.Conflict("no rotation of the CA is under way; start one with `skein cluster rotate-ca`")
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
		return admit.Conflict("the servers may not all have the new key yet, so copy it once this has ended: %s", reason.Rotation(last.Status))
	case id != "" && id != last.Status.ID:
		return admit.Conflict("another rotation has followed this one; see `skein cluster status`")
	}
	last = new(*last)
	last.Status.KeyUncopiedSince = nil
	state.Rotations.Put(d, last)
	return nil
}
