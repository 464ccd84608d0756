package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/pkg/api/host"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

// load plays an agent for each instance: it enrols, keeps a mutual-TLS link,
// sends heartbeats, downloads bundles, and does what it is told at once.
type load struct {
	ctx    context.Context
	close  context.CancelFunc
	stops  sync.Map // instance id to context.CancelFunc
	booted sync.Map // instance id to linodesim.Instance
	conns  sync.Map // of each open link
	// instead, if set, takes the next instance that boots.
	instead atomic.Pointer[chan linodesim.Instance]
	// linked counts open links; links, all that were ever opened.
	linked, links atomic.Int64
	// onMembers, if set before any instance boots, gets each list that an agent is sent. It is
	// not decoded, which each real agent does on a machine of its own.
	onMembers func(line []byte)
}

func newLoad(ctx context.Context) *load {
	l := &load{}
	l.ctx, l.close = context.WithCancel(ctx)
	return l
}

func (*load) SetNodes(linodesim.BalancerPort, []linodesim.Node) {}

func (l *load) Stop(in linodesim.Instance) {
	l.booted.Delete(in.ID)
	if stop, ok := l.stops.LoadAndDelete(in.ID); ok {
		stop.(context.CancelFunc)()
	}
}

// instances returns any few that have booted.
func (l *load) instances(count int) (some []linodesim.Instance) {
	l.booted.Range(func(_, in any) bool {
		some = append(some, in.(linodesim.Instance))
		return len(some) < count
	})
	return some
}

func (l *load) hangUpAll() {
	l.conns.Range(func(conn, _ any) bool {
		conn.(*tls.Conn).NetConn().Close()
		return true
	})
}

func (l *load) Boot(in linodesim.Instance) {
	if taker := l.instead.Swap(nil); taker != nil {
		*taker <- in
		return
	}
	l.booted.Store(in.ID, in)
	ctx, stop := context.WithCancel(l.ctx)
	l.stops.Store(in.ID, stop)
	token := must(certs.ParseToken([]byte(rig.JoinLine(in.UserData)), certs.RoleAgent))
	a := &fakeAgent{load: l, token: token, tls: certs.PinnedConfig(token.CA), cert: tls.Certificate{PrivateKey: must(certs.NewKey())}}
	go func() {
		for wait := 50 * time.Millisecond; ctx.Err() == nil; wait = min(2*wait, 10*time.Second) {
			if a.session(ctx, token.Endpoints[rand.IntN(len(token.Endpoints))]) {
				wait = 50 * time.Millisecond
			}
			time.Sleep(rand.N(wait))
		}
	}()
}

type fakeAgent struct {
	*load
	token  certs.Token
	tls    *tls.Config
	cert   tls.Certificate
	report agentproto.Report
}

var errRenew = errors.New("the certificate must be renewed")

// request opens a connection, as a real agent does for each of these.
func (a *fakeAgent) request(ctx context.Context, endpoint, method, path string, body []byte) (net.Conn, *bufio.Reader, *http.Response, error) {
	conn, err := (&tls.Dialer{Config: a.tls, NetDialer: &net.Dialer{Timeout: 5 * time.Second}}).DialContext(ctx, "tcp", endpoint)
	if err != nil {
		return nil, nil, nil, err
	}
	req := must(http.NewRequest(method, "https://"+endpoint+path, bytes.NewReader(body)))
	if path == agentproto.PathLink {
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {agentproto.Upgrade}}
	}
	reader := bufio.NewReader(conn)
	var resp *http.Response
	if err = req.Write(conn); err == nil {
		resp, err = http.ReadResponse(reader, req) //nolint:bodyclose // Closing the connection does.
	}
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		err = errRenew
	} else if err == nil && resp.StatusCode > http.StatusOK {
		err = fmt.Errorf("%s: %s", path, resp.Status)
	}
	if err != nil {
		conn.Close()
	}
	return conn, reader, resp, err
}

func (a *fakeAgent) fetch(ctx context.Context, endpoint, method, path string, body []byte, into io.Writer) error {
	conn, _, resp, err := a.request(ctx, endpoint, method, path, body) //nolint:bodyclose // Closing the connection does.
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.Copy(into, resp.Body)
	return err
}

// obtain enrols or renews, and then trusts the CA that it was given.
func (a *fakeAgent) obtain(ctx context.Context, endpoint, path string) error {
	key := must(x509.MarshalPKIXPublicKey(a.cert.PrivateKey.(crypto.Signer).Public()))
	var body bytes.Buffer
	var answer agentproto.EnrolResponse
	err := a.fetch(ctx, endpoint, http.MethodPost, path, must(json.Marshal(agentproto.EnrolRequest{UID: a.token.ID, Secret: a.token.Secret, PublicKey: key})), &body)
	if err == nil {
		err = json.Unmarshal(body.Bytes(), &answer)
	}
	if err == nil {
		a.cert.Certificate = [][]byte{answer.Certificate}
		a.tls = certs.ClientConfig(must(x509.ParseCertificate(answer.CA)))
		a.tls.Certificates = []tls.Certificate{a.cert}
	}
	return err
}

// session reports whether it got as far as a link, or a renewal.
func (a *fakeAgent) session(ctx context.Context, endpoint string) bool {
	if a.cert.Certificate == nil && a.obtain(ctx, endpoint, agentproto.PathEnrol) != nil {
		return false
	}
	conn, reader, _, err := a.request(ctx, endpoint, http.MethodGet, agentproto.PathLink, nil) //nolint:bodyclose // Closing the connection does.
	if errors.Is(err, errRenew) {
		return a.obtain(ctx, endpoint, agentproto.PathRenew) == nil
	} else if err != nil {
		return false
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })
	a.conns.Store(conn, nil)
	defer a.conns.Delete(conn)
	a.links.Add(1)
	a.linked.Add(1)
	defer a.linked.Add(-1)

	var beating sync.Once
	for err = agentproto.Write(conn, agentproto.FromAgent{Report: &a.report}); err == nil; {
		if next, _ := reader.Peek(len(`{"m`)); a.onMembers != nil && string(next) == `{"m` {
			var line []byte
			line, err = reader.ReadBytes('\n')
			a.onMembers(line)
			continue
		}
		var message agentproto.FromServer
		if message, err = agentproto.Read[agentproto.FromServer](reader); message.Cluster != nil {
			beating.Do(func() { go beat(conn, message.Cluster.Heartbeat.Std()) })
		}
		if message.Question != nil {
			err = agentproto.Write(conn, agentproto.FromAgent{Answer: &agentproto.Answer{ID: message.Question.ID}})
		}
		if message.Task != nil {
			err = agentproto.Write(conn, agentproto.FromAgent{Piece: &agentproto.Piece{ID: message.Task.ID, Done: true}})
		}
		if message.Orders != nil {
			if err = a.obey(ctx, endpoint, message.Orders); err == nil {
				err = agentproto.Write(conn, agentproto.FromAgent{Report: &a.report})
			}
		}
	}
	return true
}

func beat(conn net.Conn, every time.Duration) {
	for {
		time.Sleep(agentproto.UntilBeat(time.Now(), every))
		if agentproto.Write(conn, agentproto.FromAgent{}) != nil {
			return
		}
	}
}

func (a *fakeAgent) obey(ctx context.Context, endpoint string, orders *agentproto.Orders) error {
	if c := orders.Config; c != nil && (a.report.Config == nil || a.report.Config.ID != c.ID) {
		if err := a.fetch(ctx, endpoint, http.MethodGet, agentproto.PathBundles+c.Bundle.Digest, nil, io.Discard); err != nil {
			return err
		}
		a.report.Config = &agentproto.ConfigReport{ID: c.ID, Result: &host.Result{Outcome: host.OutcomeClean}}
	}
	if orders.Drain != nil {
		a.report.Drain = &agentproto.StepsReport{ID: orders.Drain.ID, Done: true}
	}
	if len(orders.Discovery) > 0 {
		a.report.Discovery = &agentproto.DiscoveryReport{Written: true}
	}
	a.report.Capabilities, a.report.Upkeep = agentproto.Capabilities(), &agentproto.UpkeepReport{Boot: "load"}
	a.report.Version, a.report.Revision, a.report.Ready = "load", orders.Revision, true
	return nil
}
