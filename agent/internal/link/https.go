package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/text"
)

// call makes one request on a connection of its own. The caller closes the body.
func (l *Link) call(ctx context.Context, method, server, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	want := http.StatusOK
	patience := func() time.Duration { return max(l.silence(), 10*time.Second) }
	if path == agentproto.PathLink {
		request.Header.Set("Connection", "Upgrade")
		request.Header.Set("Upgrade", agentproto.Upgrade)
		want, patience = http.StatusSwitchingProtocols, l.silence
	}
	config, err := l.tlsConfig()
	if err != nil {
		return nil, err
	}
	// Short, since servers are tried in turn and one may be frozen or cut off.
	connectTimeout := min(max(l.heartbeat(), 2*time.Second), 5*time.Second)
	dialer := net.Dialer{Timeout: connectTimeout}
	if l.Source != nil {
		dialer.LocalAddr = &net.TCPAddr{IP: l.Source}
	}
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true,
		TLSClientConfig: config, TLSHandshakeTimeout: connectTimeout,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return impatientConn{conn, patience}, nil
		},
	}
	response, err := transport.RoundTrip(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, failure.Err // Without the source port, equal failures read alike.
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode != want {
		defer response.Body.Close()
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // The status says enough without it.
		return nil, statusError{response.StatusCode, text.Line(string(reason), 300)}
	}
	return response.Body, nil
}

func (l *Link) silence() time.Duration { return agentproto.SilentAfter * l.heartbeat() }

func (l *Link) tlsConfig() (*tls.Config, error) {
	identity := l.Store.Get().Identity
	if identity.Certificate == nil {
		return certs.PinnedConfig(l.Token.CA), nil
	}
	ca, err := x509.ParseCertificate(identity.CA)
	if err != nil {
		return nil, fmt.Errorf("the CA in the state folder: %w", err)
	}
	// An agent that was away for a rotation follows it, and is then told to renew.
	config := certs.Following(certs.ClientConfig(ca), nil)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &tls.Certificate{Certificate: [][]byte{identity.Certificate}, PrivateKey: l.key}, nil
	}
	return config, nil
}

// impatientConn fails a read or write that makes no progress for too long.
type impatientConn struct {
	net.Conn
	patience func() time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.patience())); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.patience())); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// FetchBundle gives a packed bundle to keep, from one server after another
// until keep accepts it. A server may lack a bundle that the majority has.
func (l *Link) FetchBundle(ctx context.Context, digest string, keep func(io.Reader) error) error {
	return l.fetch(ctx, agentproto.PathBundles+digest, keep)
}

// FetchPackage is FetchBundle for an agent package.
func (l *Link) FetchPackage(ctx context.Context, sha256 string, keep func(io.Reader) error) error {
	return l.fetch(ctx, agentproto.PathPackages+sha256, keep)
}

func (l *Link) fetch(ctx context.Context, path string, keep func(io.Reader) error) error {
	return l.anyServer(ctx, "", func(server string) error {
		body, err := l.call(ctx, http.MethodGet, server, path, nil)
		if err != nil {
			return err
		}
		defer body.Close()
		return keep(body)
	})
}
