package control

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// caller speaks to the test's own servers without pkg/client's retries.
type caller struct {
	c      cluster
	token  string
	dialer *tls.Dialer
	http   *http.Client
}

// stranger has no credential. Servers count its failures by the address that it calls from.
func (c cluster) stranger(from string) *caller {
	c.t.Helper()
	config, err := client.LoadConfig(c.AdminConfig)
	c.Must(err)
	block, _ := pem.Decode(config.CA)
	ca, err := x509.ParseCertificate(block.Bytes)
	c.Must(err)
	dialer := &tls.Dialer{NetDialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}, Config: certs.ClientConfig(ca)}
	who := &caller{c: c, dialer: dialer, http: &http.Client{Timeout: harness.Patience, Transport: &http.Transport{DialTLSContext: dialer.DialContext, MaxIdleConnsPerHost: 16}}}
	c.t.Cleanup(who.http.CloseIdleConnections)
	return who
}

func (c cluster) user(configFile, from string) *caller {
	c.t.Helper()
	config, err := client.LoadConfig(configFile)
	c.Must(err)
	who := c.stranger(from)
	who.token = config.Token
	return who
}

func (c cluster) admin() *caller { return c.user(c.AdminConfig, c.address(200)) }

// certificateOf reads an agent's present certificate from its state folder.
func (c cluster) certificateOf(a *rig.Agent) tls.Certificate {
	c.t.Helper()
	var state struct {
		Identity struct{ Key, Certificate []byte }
	}
	c.Must(json.Unmarshal(c.read(filepath.Join(a.StateDir, "state.json")), &state))
	key, err := x509.ParseECPrivateKey(state.Identity.Key)
	c.Must(err)
	leaf, err := x509.ParseCertificate(state.Identity.Certificate)
	c.Must(err)
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
}

func (c cluster) agent(a *rig.Agent) *caller {
	c.t.Helper()
	who := c.stranger(a.Instance.PublicIPv4)
	who.dialer.Config.Certificates = []tls.Certificate{c.certificateOf(a)}
	return who
}

func agentPort(s *rig.Server) string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Ports.Agent)) }
func raftPort(s *rig.Server) string  { return net.JoinHostPort(s.Host, strconv.Itoa(s.Ports.Raft)) }

type answer struct {
	code int
	body string
}

func (a answer) is(code int, want ...string) error {
	if a.code != code {
		return fmt.Errorf("got status %d, want %d: %.500s", a.code, code, a.body)
	}
	return mentions(a.body, want...)
}

// try sends a request such as "GET /version" once.
func (who *caller) try(address, request, body string) (answer, error) {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(who.c.t.Context(), method, "https://"+address+path, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	if who.token != "" {
		req.Header.Set("Authorization", "Bearer "+who.token)
	}
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := who.http.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, string(data)}, err
}

// send is try, repeated while the server has no leader.
func (who *caller) send(address, request, body string) (a answer) {
	who.c.t.Helper()
	who.c.eventually(func() (err error) {
		if a, err = who.try(address, request, body); err == nil && a.code == http.StatusServiceUnavailable {
			err = fmt.Errorf("%s: %s", request, a.body)
		}
		return err
	})
	return a
}

// connection is for requests that are sent in parts, or whose answer is left unread.
type connection struct {
	net.Conn
	reader *bufio.Reader
}

func (who *caller) dial(address string) connection {
	who.c.t.Helper()
	conn, err := who.dialer.DialContext(who.c.Context(), "tcp", address)
	who.c.Must(err)
	who.c.t.Cleanup(func() { conn.(*tls.Conn).NetConn().Close() })
	who.c.Must(conn.SetDeadline(time.Now().Add(harness.Patience)))
	return connection{conn, bufio.NewReader(conn)}
}

// begin sends the head of a request.
func (who *caller) begin(address, request string, headers ...string) connection {
	who.c.t.Helper()
	conn := who.dial(address)
	if who.token != "" {
		headers = append(headers, "Authorization: Bearer "+who.token)
	}
	_, err := fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n", request, strings.Join(append(headers, "Host: skein"), "\r\n"))
	who.c.Must(err)
	return conn
}

// status reads the head of the next answer. It is zero if the server hung up.
func (conn connection) status() int {
	resp, err := http.ReadResponse(conn.reader, nil)
	if err != nil {
		return 0
	}
	return resp.StatusCode
}

// awaitHangUp returns what arrives before the server ends the connection.
func (conn connection) awaitHangUp() (string, error) {
	data, err := io.ReadAll(conn.reader)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // crypto/tls keeps the type.
		return "", fmt.Errorf("the server kept the connection open: %w", err)
	}
	return string(data), nil
}

// link opens an agent's link.
func (who *caller) link(s *rig.Server) (conn connection) {
	who.c.t.Helper()
	who.c.eventually(func() error {
		conn = who.begin(agentPort(s), "GET "+agentproto.PathLink, "Connection: Upgrade", "Upgrade: "+agentproto.Upgrade)
		return equal("status", conn.status(), http.StatusSwitchingProtocols)
	})
	return conn
}
