package fakeserver

import (
	"bufio"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
)

// Server is one agent port.
type Server struct {
	Addr string
	// Down makes it answer 503, and Mute makes it say nothing on a link.
	Down, Mute atomic.Bool

	cluster *Cluster
	http    *httptest.Server
}

type link struct {
	server *Server
	conn   net.Conn
}

func (l *link) send(message agentproto.FromServer) {
	if l != nil && !l.server.Mute.Load() {
		_ = agentproto.Write(l.conn, message) // The reader sees a broken link too.
	}
}

// Start adds a server on loopback. It is not added to the cluster's endpoints.
func (c *Cluster) Start() *Server {
	key, err := certs.NewKey()
	Must(c.t, err)
	cert, err := c.ca.Issue(certs.Identity{Role: certs.RoleServer, ID: "server"}, key.Public(), time.Now(), time.Hour)
	Must(c.t, err)
	s := &Server{cluster: c}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.http.TLS = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{cert, c.ca.Cert.Raw}, PrivateKey: key}},
		ClientAuth:   tls.RequestClientCert,
	}
	s.http.StartTLS()
	s.Addr = s.http.Listener.Addr().String()
	c.t.Cleanup(s.Stop)
	return s
}

// Stop closes the port and the link.
func (s *Server) Stop() {
	s.Down.Store(true)
	s.http.Close()
	s.HangUp()
}

// HangUp ends the link, if it leads to this server.
func (s *Server) HangUp() {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil && c.link.server == s {
		c.link.conn.Close()
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	c := s.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Requests++
	var enrol agentproto.EnrolRequest
	if r.URL.Path == agentproto.PathEnrol && json.NewDecoder(r.Body).Decode(&enrol) == nil {
		c.state.EnrolKeys = append(c.state.EnrolKeys, enrol.PublicKey)
	}
	switch {
	case s.Down.Load():
		http.Error(w, "no leader", http.StatusServiceUnavailable)
	case c.state.Refuse != 0:
		http.Error(w, "refused", c.state.Refuse)
	case r.URL.Path == agentproto.PathEnrol:
		key, err := x509.ParsePKIXPublicKey(enrol.PublicKey)
		if err != nil || enrol.Secret != secret {
			http.Error(w, "the join secret is wrong", http.StatusForbidden)
			return
		}
		c.issue(w, enrol.UID, key)
	case len(r.TLS.PeerCertificates) == 0:
		http.Error(w, "no certificate", http.StatusForbidden)
	default:
		s.serveAgent(w, r, r.TLS.PeerCertificates[0])
	}
}

func (s *Server) serveAgent(w http.ResponseWriter, r *http.Request, cert *x509.Certificate) {
	c := s.cluster
	identity, err := certs.IdentityOf(cert), cert.CheckSignatureFrom(c.ca.Cert)
	packed := c.state.Bundles[strings.TrimPrefix(r.URL.Path, agentproto.PathBundles)]
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusForbidden)
	case r.URL.Path == agentproto.PathRenew:
		c.state.Renewals++
		c.issue(w, identity.ID, cert.PublicKey)
	case time.Now().After(cert.NotAfter):
		http.Error(w, "the certificate has expired", http.StatusUnauthorized)
	case r.URL.Path == agentproto.PathLink && r.Header.Get("Upgrade") == agentproto.Upgrade:
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", agentproto.Upgrade)
		w.WriteHeader(http.StatusSwitchingProtocols)
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		c.link = &link{s, conn}
		c.state.Links++
		c.state.UID, c.state.Server, c.state.Peer, c.state.Report = identity.ID, s.Addr, r.RemoteAddr, nil
		c.link.send(agentproto.FromServer{Cluster: &c.state.Cluster, Orders: c.state.Orders})
		go c.listen(c.link, buffered.Reader)
	case packed != nil:
		c.state.Fetches++
		_, _ = w.Write(packed) // The agent checks what it gets.
	default:
		http.NotFound(w, r)
	}
}

func (c *Cluster) issue(w http.ResponseWriter, uid string, key crypto.PublicKey) {
	cert, err := c.ca.Issue(certs.Identity{Role: certs.RoleAgent, ID: uid}, key, time.Now(), c.state.CertLife)
	if err == nil {
		err = json.NewEncoder(w).Encode(agentproto.EnrolResponse{Certificate: cert, CA: c.ca.Cert.Raw})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (c *Cluster) listen(l *link, reader *bufio.Reader) {
	defer l.conn.Close()
	for {
		message, err := agentproto.Read[agentproto.FromAgent](reader)
		if err != nil {
			return
		}
		c.mu.Lock()
		switch {
		case c.link != l:
		case message.Report != nil:
			c.state.Report, c.state.Reports = message.Report, append(c.state.Reports, *message.Report)
		case message.Answer != nil:
			c.state.Answers[message.Answer.ID] = *message.Answer
		case message.Piece != nil:
			c.state.Pieces[message.Piece.ID] = append(c.state.Pieces[message.Piece.ID], *message.Piece)
			l.send(agentproto.FromServer{Task: &agentproto.Task{ID: message.Piece.ID, More: true}})
		default:
			c.state.Beats++
			l.send(agentproto.FromServer{})
		}
		c.mu.Unlock()
	}
}
