package link

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/certs"
)

// enrol returns once the agent has a certificate, is refused one, or ctx ends.
func (l *Link) enrol(ctx context.Context) error {
	if l.Store.Get().Identity.Certificate != nil {
		return nil
	}
	public, err := x509.MarshalPKIXPublicKey(l.key.Public())
	if err != nil {
		return err
	}
	request, err := json.Marshal(agentproto.EnrolRequest{UID: l.Token.ID, Secret: l.Token.Secret, PublicKey: public})
	if err != nil {
		return err
	}
	for failures := 1; ctx.Err() == nil; failures++ {
		err := l.anyServer(ctx, "", func(server string) error {
			return l.obtain(ctx, server, agentproto.PathEnrol, request)
		})
		if err == nil {
			l.Log.Info("enrolled", "uid", l.Token.ID)
			break
		}
		// One stranger among the endpoints does not condemn a token that a real server may yet take.
		realServer := answered(err, http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusGone)
		if answered(err, http.StatusForbidden) || errors.Is(err, certs.ErrWrongCA) && !realServer {
			return fmt.Errorf("cannot enrol: %w", err)
		}
		l.pause(ctx, failures, err)
	}
	return nil
}

// obtain asks one server for a certificate, and keeps it.
func (l *Link) obtain(ctx context.Context, server, path string, request []byte) error {
	body, err := l.call(ctx, http.MethodPost, server, path, request)
	if err != nil {
		return err
	}
	defer body.Close()
	var granted agentproto.EnrolResponse
	if err := json.NewDecoder(io.LimitReader(body, agentproto.MaxMessageBytes)).Decode(&granted); err != nil {
		return fmt.Errorf("read the certificate: %w", err)
	}
	cert, certErr := x509.ParseCertificate(granted.Certificate)
	ca, caErr := x509.ParseCertificate(granted.CA)
	if certErr != nil || caErr != nil || cert.CheckSignatureFrom(ca) != nil || !l.key.PublicKey.Equal(cert.PublicKey) {
		return errors.New("the server sent a certificate that this agent cannot use")
	}
	err = l.Store.Update(func(s *state.State) {
		s.Identity.Certificate, s.Identity.CA = granted.Certificate, granted.CA
		if len(s.Cluster.Endpoints) == 0 {
			s.Cluster.Endpoints = l.Token.Endpoints
		}
	})
	if err != nil {
		// The key is on disk, so a restarted agent can ask again.
		l.Log.Error("cannot save the new certificate", "error", err)
	}
	return nil
}

func (l *Link) renew(ctx context.Context, server string) error {
	err := l.obtain(ctx, server, agentproto.PathRenew, nil)
	if err == nil {
		l.Log.Info("renewed the certificate")
	}
	return err
}

// renewInTime works beside the link, which a renewal leaves alone.
func (l *Link) renewInTime(ctx context.Context) {
	// It looks at the clock each heartbeat, since a long timer would miss a
	// suspend or a step of the clock.
	for wait, failures := time.Duration(0), 0; backoff.Sleep(ctx, wait); {
		wait = l.heartbeat()
		current := l.Store.Get()
		cert, err := x509.ParseCertificate(current.Identity.Certificate)
		if err != nil || current.Gone {
			continue
		}
		if left := time.Until(certs.RenewAt(cert)); left > 0 {
			wait = min(wait, left)
			continue
		}
		if err := l.anyServer(ctx, "", func(server string) error { return l.renew(ctx, server) }); err != nil {
			l.Log.Debug("cannot renew the certificate yet", "error", err)
			failures++
			wait = backoff.Delay(failures, wait, goneHeartbeats*wait)
			continue
		}
		failures = 0
		// A clock that is far ahead finds every new certificate due at once.
		wait = max(wait, cert.NotAfter.Sub(certs.RenewAt(cert))/4)
	}
}
