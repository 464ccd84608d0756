package simulation

import (
	"bytes"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/cluster/rotation"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// server is the model of one server's keys and CAs. Only runs that call startServers have any.
type server struct {
	w    *world
	name string
	key  *state.ClusterKey
	// holds has the ids of its keys, first the one that seals. Needs has those that its files are sealed with.
	holds, needs []string
	trust        datadir.Trust
	// chain has every CA that it can prove itself to, and whose agents it renews.
	chain     [][]byte
	downUntil time.Time
}

// credentials are what an agent holds.
type credentials struct {
	ca   *x509.Certificate
	link *server
	// lockedOut is true once a restore has brought back a key or a CA from before its own.
	lockedOut bool
}

// startServers gives a new world three servers, a CA and scheduled backups.
func (w *world) startServers() {
	w.editNow(func(d *state.Draft, cluster *state.Cluster) {
		var err error
		cluster.CACert, cluster.CAKey, err = certs.NewCA(clusterID, w.now)
		check(err)
		for _, name := range []string{"ctl-1", "ctl-2", "ctl-3"} {
			state.Servers.Put(d, &state.Server{Key: state.Key{Name: name}, Title: name})
		}
	})
	w.installServers(clusterKey)
	w.every(heartbeat/2, w.driveRotation)
	w.startBackups()
}

func (w *world) installServers(key *state.ClusterKey) {
	w.servers, w.operatorKeys = nil, append(w.operatorKeys, key)
	for _, name := range state.Servers.Names(w.view()) {
		s := &server{w: w, name: name, key: key.Now(), holds: []string{key.ID()}}
		check(s.Follow(w.view()))
		w.servers = append(w.servers, s)
	}
}

func (w *world) leading() *server { return w.servers[w.terms%len(w.servers)] }

func (s *server) hold(keys []*state.ClusterKey) {
	s.key.Become(keys)
	s.holds = nil
	for _, key := range keys {
		s.holds = append(s.holds, key.ID())
	}
	s.store()
}

// store has a server keep data that is sealed with some keys. It must be able to open all that it keeps.
func (s *server) store(ids ...string) {
	s.needs = slices.Compact(append(s.needs, ids...))
	if slices.ContainsFunc(s.needs, func(id string) bool { return !slices.Contains(s.holds, id) }) {
		s.w.broken(1, "%s keeps data that none of its keys opens", s.name)
	}
}

func (s *server) UseKey(id string) error {
	keys, i := s.key.Ring(), slices.Index(s.holds, id)
	keys[0], keys[i] = keys[i], keys[0]
	s.hold(keys)
	return nil
}

func (s *server) Reseal() error     { s.needs = []string{s.holds[0]}; return nil }
func (s *server) DropSpares() error { s.hold(s.key.Ring()[:1]); return nil }
func (s *server) Redial()           {}

func (s *server) Follow(r state.Reader) (err error) {
	id := datadir.Identity{}.Trusting(state.ClusterOf(r), state.Rotating(r))
	if was := s.trust.Identity; was.Phase == id.Phase && bytes.Equal(was.CACert, id.CACert) {
		return nil
	}
	s.trust = datadir.Trust{Identity: id}
	if s.trust.CA, err = certs.ParseCA(id.CACert, id.CAKey); err == nil && id.NextCert != nil {
		s.trust.Next, err = certs.ParseCA(id.NextCert, id.NextKey)
	}
	check(err)
	s.chain, err = s.trust.Chain(s.w.now)
	return err
}

func (s *server) MoveAgents(limit int, _ bool) (moved, dropped, busy []string) {
	for _, in := range s.w.linode.instances {
		switch a := in.agent; {
		case a == nil || a.link != s || !a.enrolled:
		case a.ca.Equal(s.trust.ForAgents(nil).Cert):
			moved = append(moved, in.uid)
		case len(dropped) < limit:
			a.link, dropped = nil, append(dropped, in.uid)
		}
	}
	return moved, dropped, nil
}

// withToken puts the leader's join secret and CA into a create's user data.
func (w *world) withToken(uid string, spec cloud.CreateSpec) *cloud.CreateSpec {
	w.touch(uid)
	spec.UserData = w.leading().key.JoinSecret(uid) + " " + string(w.leading().trust.CA.Cert.Raw)
	return &spec
}

// connect links an agent to any server, and renews its certificate. No rotation may prevent that.
func (w *world) connect(in *instance, m *v1.Machine) bool {
	a := in.agent
	if w.servers == nil || m == nil || a.enrolled && slices.Contains(w.servers, a.link) {
		return true
	}
	s := pick(w, w.servers...)
	secret, ca, _ := strings.Cut(in.userData, " ")
	if a.enrolled {
		ca = string(a.ca.Raw)
	}
	former := state.FormerJoins.Get(w.view(), in.uid)
	known := a.enrolled || m.Status.Agent != nil || m.Status.Removal != nil || former != nil && slices.Contains(former.Hashes, auth.Hash(secret)) ||
		slices.ContainsFunc(s.key.Ring(), func(key *state.ClusterKey) bool { return key.JoinSecret(in.uid) == secret })
	trusted := slices.ContainsFunc(s.chain, func(cert []byte) bool { return string(cert) == ca })
	if a.lockedOut = !known || !trusted; a.lockedOut {
		if a.failed = true; !w.forgot(m) {
			w.broken(8, "%s locks %s out (its secret is known: %t, its CA is trusted: %t)", s.name, m.Name, known, trusted)
		}
		return false
	}
	if issuer := s.trust.ForAgents(a.ca).Cert; !issuer.Equal(a.ca) {
		w.touch(in.uid)
		a.ca = issuer
	}
	a.link = s
	return true
}

// ask reaches a server or not, and its answer may be lost.
func (w *world) ask(s *server, question func() error) error {
	if w.now.Before(s.downUntil) || w.fault(0.1) || question() != nil || w.fault(0.1) {
		return errors.New("no answer")
	}
	return nil
}

func (w *world) rotate(of v1.Rotated, hold bool) {
	p, err := rotation.Propose(w.view(), w.leading().key, of, "admin", v1.ClusterRequest{Hold: hold}, w.now)
	if err != nil || w.leader == nil {
		return
	}
	failures := map[string]error{}
	for _, s := range w.servers {
		failures[s.name] = w.ask(s, func() error {
			if key, err := state.ParseClusterKey(p.Key); err == nil {
				s.hold(append(s.key.Ring(), key))
			}
			return nil
		})
	}
	w.administer("rotate the "+string(of), func(d *state.Draft, _ admit.Env) error { return p.Begin(d, failures) })
}

func (w *world) finishRotation(force bool) {
	w.administer("finish the rotation", func(d *state.Draft, _ admit.Env) error { return rotation.Release(d, force) })
}

// driveRotation is one round of the leader's. Each leader learns anew which agents have moved.
func (w *world) driveRotation() {
	r, t := state.Rotating(w.view()), w.leader
	if r == nil || t == nil {
		return
	}
	if r.Status.Phase != v1.RotationMove || t.moved == nil {
		t.moved = map[string]bool{}
	}
	c := rotation.Confirmations{Servers: map[string]error{}, Agents: t.moved}
	for _, s := range w.servers {
		var answer rotation.Confirmation
		c.Servers[s.name] = w.ask(s, func() (err error) {
			answer, err = rotation.CarryOut(w.view(), s, 2)
			return err
		})
		for _, uid := range answer.Moved {
			t.moved[uid] = t.moved[uid] || c.Servers[s.name] == nil
		}
	}
	w.submit(func(d *state.Draft) error {
		if now := state.Rotating(d); now == nil || now.Status.ID != r.Status.ID || now.Status.Phase != r.Status.Phase {
			return nil
		}
		return rotation.Advance(d, w.leading().key, c, w.now)
	}, func(err error) { check(err) })
}

// checkRotation judges each commit, and each phase as it begins.
func (w *world) checkRotation(before state.View) {
	for _, s := range w.servers {
		s.store(w.leading().holds[0])
	}
	was, r := state.Rotating(before), state.LastRotation(w.view())
	if was == nil || r == nil || was.Status.Phase == r.Status.Phase {
		return
	}
	w.narrate("the rotation of the %s reaches %s", r.Status.Of, r.Status.Phase)
	for _, s := range w.servers {
		hasOnlyNew := r.Status.Of == v1.RotatedKey && slices.Equal(s.holds, []string{r.Status.To}) ||
			r.Status.Of == v1.RotatedCA && s.trust.Identity.Phase == "" && strings.HasPrefix(certs.Fingerprint(s.trust.CA.Cert.Raw), r.Status.To)
		if r.Status.Phase == v1.RotationDone && !hasOnlyNew {
			w.broken(1, "the rotation has ended, and %s still accepts the old %s", s.name, r.Status.Of)
		}
	}
	for _, in := range w.linode.ours() {
		m, a := state.MachineByUID(before, in.uid), in.agent
		awaited := was.Status.Phase == v1.RotationMove && !r.Force && m != nil && m.Status.Instance.ID == in.ID && a != nil && a.enrolled && !w.forgot(m)
		if awaited && !bytes.Equal(a.ca.Raw, was.NextCert) {
			w.broken(8, "the rotation goes on without %s, and was not forced", m.Name)
		}
	}
}

// troubleServers plans a storm's rotations, and the faults of servers and of the backups' target.
func (w *world) troubleServers(length time.Duration) {
	for range 1 + w.rand.IntN(4) {
		w.after(w.upTo(length), func() { w.rotate(pick(w, v1.RotatedKey, v1.RotatedCA), w.chance(0.2)) })
		w.after(w.upTo(length), func() {
			until := w.now.Add(w.upTo(3 * time.Minute))
			pick(w,
				func() { pick(w, w.servers...).downUntil = until },
				func() { w.bucket.downUntil = until },
				func() { w.bucket.keepsUntil = until },
				func() { w.finishRotation(w.chance(0.5)) },
				w.copyKey, w.restoreFromBucket,
			)()
		})
	}
}

// followServerAdvice does what the manual asks after a rotation or a restore.
func (w *world) followServerAdvice() {
	if r := state.Rotating(w.view()); r != nil && r.Status.Held {
		w.finishRotation(false)
	}
	w.copyKey()
}

// serverMismatch says what is unfinished of rotations and backups, or is empty.
func (w *world) serverMismatch() string {
	if r := state.Rotating(w.view()); r != nil {
		return "the rotation waits for " + r.Status.Waiting
	}
	return w.backupMismatch()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
