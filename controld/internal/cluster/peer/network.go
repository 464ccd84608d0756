// Package peer owns the connections between servers: mutual TLS on the Raft
// port, which carries both Raft's own streams and HTTP calls.
//
// Servers are dialled by id. Where an id is now is a matter for the address
// book, so a server that moves needs no change to Raft's membership.
package peer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/internal/certs"
)

const (
	raftProtocol     = "skein-raft/1"
	httpProtocol     = "http/1.1"
	handshakeTimeout = 5 * time.Second
	strangerTimeout  = 10 * time.Second
)

// ErrNotSent means that no connection could be made, so a request changed nothing.
var ErrNotSent = errors.New("cannot connect")

// Network is one server's end of the connections between servers.
type Network struct {
	ID string
	// Mux takes calls from members; Open, those from anyone who trusts the CA.
	Mux, Open *http.ServeMux
	Book      *Book

	credentials *Credentials
	dir         *datadir.Dir
	removed     func(id string) bool
	listener    net.Listener
	raft, web   *acceptor
	server      *http.Server
	client      *http.Client
}

// NewNetwork takes over the listener. Removed is asked about a peer before
// every call and every read of a Raft stream.
func NewNetwork(listener net.Listener, dir *datadir.Dir, credentials *Credentials, removed func(id string) bool, log *slog.Logger) *Network {
	n := &Network{
		ID: dir.Identity.ID, Mux: http.NewServeMux(), Open: http.NewServeMux(), Book: LoadBook(dir.Path(datadir.PeersFile), log),
		credentials: credentials, dir: dir, removed: removed, listener: listener,
		raft: newAcceptor(dir.Identity.ID), web: newAcceptor(dir.Identity.ID),
	}
	n.Open.HandleFunc("/", n.serveMember)
	n.server = &http.Server{
		Handler: n.Open, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 128 << 10,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, callerKey{}, n.identify(conn.(*tls.Conn)))
		},
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	n.client = &http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, DisableCompression: true,
		DialTLSContext: func(ctx context.Context, _, host string) (net.Conn, error) {
			return n.dial(ctx, strings.TrimSuffix(host, ":443"), httpProtocol)
		},
	}}
	return n
}

// Serve accepts connections until Close.
func (n *Network) Serve() {
	go n.server.Serve(n.web) //nolint:errcheck // It ends only when closed.
	config := n.credentials.ServerConfig(tls.RequestClientCert, raftProtocol, httpProtocol)
	for {
		conn, err := n.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // Out of file descriptors, for now.
			continue
		}
		go n.route(tls.Server(conn, config))
	}
}

func (n *Network) route(conn *tls.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	if conn.HandshakeContext(ctx) != nil {
		conn.Close()
	} else if conn.ConnectionState().NegotiatedProtocol != raftProtocol {
		n.web.offer(conn)
	} else if from := n.identify(conn); n.refusal(from) == nil {
		n.raft.offer(&memberConn{conn, func() bool { return n.refusal(from) != nil }})
	} else {
		conn.Close()
	}
}

// caller is the server at the other end of a connection, or why it is none.
type caller struct {
	id      string
	issuer  *x509.Certificate
	refused *Error
}

type callerKey struct{}

// identify judges a certificate once, at the handshake, so that a connection
// which outlasts it fails no call.
func (n *Network) identify(conn *tls.Conn) caller {
	chain := conn.ConnectionState().PeerCertificates
	if len(chain) == 0 {
		return caller{refused: &Error{http.StatusUnauthorized, "a server's certificate is required"}}
	}
	trust := n.dir.Trust()
	id, issuer, err := trust.Verify(chain[0], certs.RoleServer)
	switch {
	case err != nil:
		return caller{refused: &Error{http.StatusForbidden, err.Error()}}
	case !trust.Accepts(issuer):
		return caller{refused: &Error{http.StatusForbidden, "the certificate is from a retired CA; remove that server and join it afresh"}}
	case time.Now().After(chain[0].NotAfter):
		return caller{refused: &Error{StatusAskAgain, "the certificate has expired; check the clocks of both servers"}}
	case id.Lineage != n.dir.Identity.Lineage:
		return caller{refused: &Error{http.StatusForbidden, "the cluster was restored or recovered without one of these two servers; wipe that one and join it again"}}
	}
	return caller{id: id.ID, issuer: issuer}
}

// refusal is nil if the caller is a member now.
func (n *Network) refusal(from caller) *Error {
	if from.refused == nil && n.removed(from.id) {
		return &Error{http.StatusGone, "this server was removed from the cluster; to add it again, move its data folder away and run `skein-controld join`"}
	}
	if from.refused == nil && !n.dir.Trust().Accepts(from.issuer) {
		return &Error{StatusAskAgain, "the CA has changed since this connection was made"}
	}
	return from.refused
}

func (n *Network) serveMember(w http.ResponseWriter, r *http.Request) {
	if err := n.refusal(r.Context().Value(callerKey{}).(caller)); err != nil {
		Hurry(w)
		w.Header().Set("Connection", "close") // A new connection brings a new certificate.
		http.Error(w, err.Message, err.Code)
		return
	}
	n.Mux.ServeHTTP(w, r)
}

// Hurry bounds how long a stranger's request may hold its connection.
func Hurry(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(strangerTimeout)) // HTTP/1.1 always supports it.
}

// dial connects to a server's id, or to whichever server is at a host:port.
func (n *Network) dial(ctx context.Context, target, protocol string) (net.Conn, error) {
	address, want := target, ""
	if _, _, err := net.SplitHostPort(target); err != nil {
		address, want = n.Book.Address(target), target
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	config := n.credentials.ClientConfig()
	config.NextProtos = []string{protocol}
	verify := config.VerifyConnection
	config.VerifyConnection = func(cs tls.ConnectionState) error {
		if id := certs.IdentityOf(cs.PeerCertificates[0]); want != "" && id.ID != want {
			return errors.New("another server has that address now")
		}
		return verify(cs)
	}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w to %s: %w", ErrNotSent, address, err)
	}
	return conn, nil
}

// Redial has the next calls made with a new certificate.
func (n *Network) Redial() { n.client.CloseIdleConnections() }

// Close stops listening and drops every HTTP connection.
func (n *Network) Close() {
	n.listener.Close()
	n.server.Close()
	n.web.Close()
	n.client.CloseIdleConnections()
}

// Stream is the network as Raft's transport uses it.
func (n *Network) Stream() raft.StreamLayer { return stream{n.raft, n} }

type stream struct {
	*acceptor
	network *Network
}

func (s stream) Dial(id raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return s.network.dial(ctx, string(id), raftProtocol)
}

type memberConn struct {
	net.Conn
	refused func() bool
}

func (c *memberConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.refused() {
		return 0, net.ErrClosed
	}
	return n, err
}
