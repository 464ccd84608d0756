package hub

import (
	"context"
	"crypto"
	"crypto/subtle"
	"crypto/x509"
	"net/http"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/guard/ratelimit"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var (
	errGone      = &peer.Error{Code: http.StatusGone, Message: "this machine is no longer part of the cluster"}
	errTooMany   = &peer.Error{Code: http.StatusTooManyRequests, Message: "too many requests from this machine"}
	errSecondKey = &peer.Error{Code: http.StatusForbidden, Message: "another key has already enrolled as this machine; if this host lost its agent's state, replace the machine"}
)

// binding asks that a key, and no other, speak for a machine.
type binding struct{ UID, Key, From string }

func bindKey(ctx context.Context, loop *leader.Loop, b binding) (struct{}, error) {
	var refusal error
	err := loop.Update(ctx, func(d *state.Draft) error {
		refusal = Bind(d, b.UID, b.Key, b.From, time.Now())
		return nil // A refusal may leave an Event to commit.
	})
	if err == nil {
		err = refusal
	}
	return struct{}{}, err
}

// Bind records the first key that enrols as a machine.
func Bind(d *state.Draft, uid, key, from string, now time.Time) error {
	stored := state.MachineByUID(d, uid)
	// One that is being removed has been promised to need no drain.
	if stored == nil || stored.Status.Agent == nil && stored.Status.Removal != nil {
		return errGone
	}
	m := new(*stored)
	switch agent := m.Status.Agent; {
	case agent == nil:
		m.Status.Agent = &v1.AgentStatus{Key: key}
		state.Machines.Put(d, m)
		return nil
	case agent.Key == key:
		return nil
	case !agent.SecondKey:
		m.Status.Agent = new(*agent)
		m.Status.Agent.SecondKey = true
		state.Machines.Put(d, m)
		d.Emit(now, v1.Event{Type: v1.EventWarning, InvolvedObject: v1.RefOf(m), Reason: string(reason.SecondEnrolment),
			Message: "a second key, from " + from + ", presented this machine's join secret and was refused; the instance was cloned or rebuilt, or its user data has leaked"})
	}
	return errSecondKey
}

func (h *Hub) enrol(r *http.Request, req agentproto.EnrolRequest) (out agentproto.EnrolResponse, err error) {
	from := ratelimit.Host(r)
	if !h.knowsSecret(req) {
		err = &peer.Error{Code: http.StatusForbidden, Message: "the join secret is wrong; use the token made for this machine"}
	} else if !h.requests.Allow(req.UID) {
		return out, errTooMany
	} else if key, parseErr := x509.ParsePKIXPublicKey(req.PublicKey); parseErr != nil {
		err = &peer.Error{Code: http.StatusBadRequest, Message: "the public key cannot be read"}
	} else if _, err = h.bind(r.Context(), binding{req.UID, certs.Fingerprint(req.PublicKey), from}); err == nil {
		return h.issue(req.UID, key, nil)
	}
	if peer.Refusal(err).Code != http.StatusServiceUnavailable && !h.failures.Allow(from) {
		err = &peer.Error{Code: http.StatusTooManyRequests, Message: "too many failed enrolments from this address"}
	}
	return out, err
}

func (h *Hub) renew(r *http.Request, _ struct{}) (agentproto.EnrolResponse, error) {
	m, issuer, err := h.authenticate(r, true)
	if err != nil {
		return agentproto.EnrolResponse{}, err
	}
	return h.issue(string(m.UID), r.TLS.PeerCertificates[0].PublicKey, issuer)
}

func (h *Hub) issue(uid string, key crypto.PublicKey, lastIssuer *x509.Certificate) (agentproto.EnrolResponse, error) {
	ca := h.node.Dir.Trust().ForAgents(lastIssuer)
	der, err := ca.Issue(certs.Identity{Role: certs.RoleAgent, ID: uid}, key, time.Now(), h.config.Timing.Certificates.Std())
	return agentproto.EnrolResponse{Certificate: der, CA: ca.Cert.Raw}, err
}

var errOutdated = &peer.Error{Code: http.StatusUnauthorized, Message: "the cluster has a new CA; renew the certificate"}

// authenticate returns the one machine that the caller's certificate speaks for, and the CA that signed it.
func (h *Hub) authenticate(r *http.Request, renewing bool) (m *v1.Machine, issuer *x509.Certificate, err error) {
	if len(r.TLS.PeerCertificates) == 0 {
		return nil, nil, &peer.Error{Code: http.StatusUnauthorized, Message: "an agent's certificate is required"}
	}
	cert, trust := r.TLS.PeerCertificates[0], h.node.Dir.Trust()
	id, issuer, err := trust.Verify(cert, certs.RoleAgent)
	if err != nil {
		return nil, nil, &peer.Error{Code: http.StatusForbidden, Message: err.Error()}
	}
	// A retired CA's word is worth nothing, but the handshake has proved the key.
	key, retired := certs.Fingerprint(cert.RawSubjectPublicKeyInfo), !trust.Accepts(issuer)
	m = state.MachineByUID(h.node.Store.View(), id.ID)
	switch {
	case retired && m == nil:
		return nil, nil, errGone
	case retired && !boundTo(m, key):
		return nil, nil, &peer.Error{Code: http.StatusForbidden, Message: "the certificate is from a retired CA, and its key is not this machine's"}
	case !h.requests.Allow(id.ID):
		return nil, nil, errTooMany
	case !renewing && retired:
		return nil, nil, errOutdated
	case !renewing && time.Now().After(cert.NotAfter):
		return nil, nil, &peer.Error{Code: http.StatusUnauthorized, Message: "the certificate has expired; renew it"}
	case !h.relay.healthy(h.patience()):
		return nil, nil, &peer.Error{Code: http.StatusServiceUnavailable, Message: "this server cannot reach a leader; try another"}
	case !boundTo(m, key):
		m, err = h.rebind(r, id.ID, key)
	}
	return m, issuer, err
}

// rebind is for a server that is behind, or restored from before the agent enrolled.
// The certificate is proof that it did, so the leader may bind its key again.
func (h *Hub) rebind(r *http.Request, uid, key string) (*v1.Machine, error) {
	if _, err := h.bind(r.Context(), binding{uid, key, ratelimit.Host(r)}); err != nil {
		return nil, err
	}
	view, err := h.node.Sync(r.Context())
	if err != nil {
		return nil, err
	}
	if m := state.MachineByUID(view, uid); m != nil {
		return m, nil
	}
	return nil, errGone
}

// knowsSecret reports whether a request has the join secret that its machine's
// user data holds, which an earlier cluster key may have made.
func (h *Hub) knowsSecret(req agentproto.EnrolRequest) bool {
	same := func(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
	// The keys come first: one is dropped only after the state has what it made.
	if slices.ContainsFunc(h.node.Dir.Key.Ring(), func(k *state.ClusterKey) bool { return same(req.Secret, k.JoinSecret(req.UID)) }) {
		return true
	}
	view := h.node.Store.View()
	if former := state.FormerJoins.Get(view, req.UID); former != nil {
		return slices.ContainsFunc(former.Hashes, func(hash string) bool { return same(hash, certs.Fingerprint([]byte(req.Secret))) })
	}
	// Its enrolment was recorded before a rotation, and the answer lost. Only it can use the certificate.
	return state.LastRotation(view) != nil && boundTo(state.MachineByUID(view, req.UID), certs.Fingerprint(req.PublicKey))
}

func boundTo(m *v1.Machine, key string) bool {
	return m != nil && m.Status.Agent != nil && m.Status.Agent.Key == key
}
