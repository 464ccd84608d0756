// Package rotation owns the change of the cluster key and of the CA.
//
// A rotation is a record in the state, with a phase. The leader asks every
// server to carry that phase out, and commits the next once all have confirmed.
// Each phase can be repeated, and works beside the ones before and after it, so
// a crash or an election only repeats one.
//
//	Key  (every server has stored the new key, which never enters the log)
//	     Switch  seal with the new key; open with either
//	     Reseal  rewrite or drop all that the old key sealed
//	     Retire  forget the old key
//	CA   Trust   accept both; be verifiable with either
//	     Move    have each agent renew, which gives it the new CA
//	     Switch  present certificates of the new CA
//	     Retire  refuse those of the old
package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var phases = map[v1.Rotated][]v1.RotationPhase{
	v1.RotatedKey: {v1.RotationSwitch, v1.RotationReseal, v1.RotationRetire, v1.RotationDone},
	v1.RotatedCA:  {v1.RotationTrust, v1.RotationMove, v1.RotationSwitch, v1.RotationRetire, v1.RotationDone},
}

// Confirmations are what servers and agents have said of one phase.
type Confirmations struct {
	// Servers has, for each id, nil or why that server has not carried the phase out.
	Servers map[string]error
	// Agents has the uids that were seen with the new CA.
	Agents map[string]bool
	// Busy has those that keep their links for a command.
	Busy map[string]bool
}

// awaited says what keeps a rotation in its phase, and is empty if nothing does.
func awaited(r state.Reader, rotation *state.Rotation, c Confirmations) (what string, held bool) {
	for _, s := range state.Servers.List(r) {
		if err, asked := c.Servers[s.Name]; !asked {
			return "server " + s.Title, false
		} else if err != nil {
			return fmt.Sprintf("server %s (%v); start or repair it, or if it is gone for good run `skein cluster remove %[1]s`", s.Title, err), false
		}
	}
	if rotation.Status.Phase != v1.RotationMove || rotation.Force {
		return "", false
	}
	var enrolled, busy, booting []string
	for _, m := range state.Machines.List(r) {
		switch s := &m.Status; {
		case c.Agents[string(m.UID)], s.Instance.Gone:
		case c.Busy[string(m.UID)]:
			busy = append(busy, m.Name)
		case s.Agent != nil:
			enrolled = append(enrolled, m.Name)
		case s.Instance.ID != 0 && s.Removal == nil: // Its user data pins the old CA.
			booting = append(booting, m.Name)
		}
	}
	const otherwise = "; replace any that will not, or go on without them with `skein cluster rotate-ca --force`"
	switch {
	case len(enrolled) > 0:
		return fmt.Sprintf("%s to connect and take the new CA (%s)%s", reason.Count(len(enrolled), "agent"), some(enrolled), otherwise), false
	case len(booting) > 0:
		return fmt.Sprintf("%s to enrol (%s)%s", reason.Count(len(booting), "machine"), some(booting), otherwise), false
	case len(busy) > 0:
		return fmt.Sprintf("`skein exec` to end on %s (%s)", reason.Count(len(busy), "machine"), some(busy)), false
	case rotation.Status.Hold:
		return "`skein cluster rotate-ca --finish`; until then both CAs work", true
	}
	return "", false
}

func some(names []string) string {
	const most = 10
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and more"
	}
	return reason.Names(names)
}

// Advance records what a rotation waits for, or takes it to its next phase.
func Advance(d *state.Draft, key *state.ClusterKey, c Confirmations, now time.Time) error {
	r := new(*state.Rotating(d))
	defer state.Rotations.Put(d, r)
	if r.Status.Waiting, r.Status.Held = awaited(d, r, c); r.Status.Waiting != "" {
		return nil
	}
	order := phases[r.Status.Of]
	switch r.Status.Phase = order[slices.Index(order, r.Status.Phase)+1]; r.Status.Phase {
	case v1.RotationReseal:
		keepJoinSecrets(d, key, r.Status.From)
	case v1.RotationSwitch:
		return succeed(d, r, now)
	case v1.RotationRetire:
		if r.Status.Of == v1.RotatedKey { // From here on, backups are sealed with the new key.
			r.Status.KeyUncopiedSince = cmp.Or(r.Status.KeyUncopiedSince, new(metav1.NewTime(now)))
		}
	case v1.RotationDone:
		r.Status.FinishedAt = new(metav1.NewTime(now))
		rotated := map[v1.Rotated]reason.Reason{v1.RotatedKey: reason.KeyRotated, v1.RotatedCA: reason.CARotated}[r.Status.Of]
		reason.NoteCluster(d, now, rotated, "the %s is now %s, and no server accepts %s", r.Status.Of, r.Status.To, r.Status.From)
	}
	return nil
}

// keepJoinSecrets lets the machines that have yet to enrol do so without the
// old key. By now no server puts that key's secrets into user data.
func keepJoinSecrets(d *state.Draft, key *state.ClusterKey, oldID string) {
	for _, old := range key.Ring() {
		if old.ID() != oldID {
			continue
		}
		for _, m := range state.Machines.List(d) {
			if uid := string(m.UID); m.Status.Agent == nil {
				earlier := cmp.Or(state.FormerJoins.Get(d, uid), &state.FormerJoin{}).Hashes
				state.FormerJoins.Put(d, &state.FormerJoin{Key: state.Key{Name: uid}, Hashes: append(slices.Clip(earlier), auth.Hash(old.JoinSecret(uid)))})
			}
		}
	}
}

// maxSuccession is how many rotations a config or an agent may be behind.
const maxSuccession = 8

// succeed makes the new CA the cluster's, with the old one's last word.
func succeed(d *state.Draft, r *state.Rotation, now time.Time) error {
	c := new(*state.ClusterOf(d))
	old, err := certs.ParseCA(c.CACert, c.CAKey)
	if err != nil {
		return err
	}
	next, err := certs.ParseCA(r.NextCert, r.NextKey)
	if err != nil {
		return err
	}
	endorsement, err := old.Endorse(next.Cert, now, next.Cert.NotAfter)
	if err != nil {
		return err
	}
	c.Succession = append(slices.Clone(c.Succession[max(0, len(c.Succession)+1-maxSuccession):]), state.Succession{Former: c.CACert, Endorsement: endorsement})
	c.CACert, c.CAKey, r.NextCert, r.NextKey = r.NextCert, r.NextKey, nil, nil
	state.Clusters.Put(d, c)
	return nil
}
