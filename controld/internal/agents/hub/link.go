package hub

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/skein-fleet/skein/controld/internal/agents/exec"
	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

const (
	writeTimeout = 10 * time.Second
	// An agent that sends more than this is made to wait.
	messagesPerSecond, messageBurst = 50, 200
)

// link is one agent's connection. An idle one costs a single small goroutine.
type link struct {
	hub  *Hub
	uid  string
	from string
	conn net.Conn
	// Only listen uses these.
	socket  syscall.RawConn
	limiter *rate.Limiter
	// issuer signed the certificate that it was made with.
	issuer *x509.Certificate

	tasks exec.Tasks

	writing sync.Mutex
	// Hashes of what was last sent. Only flush uses them.
	sentCluster, sentOrders string
	sentRolls               map[string]*roll

	mu              sync.Mutex
	flushing, dirty bool
	report          *agentproto.Report
	samples         []agentproto.Sample
	sampledAt       time.Time
	heardAt         time.Time
	watches         []string
	// stranger is true while from is not among the instance's addresses on record.
	stranger bool
}

func (h *Hub) link(w http.ResponseWriter, r *http.Request) error {
	m, issuer, err := h.authenticate(r, false)
	if err != nil {
		return err
	} else if !h.node.Dir.Trust().ForAgents(issuer).Cert.Equal(issuer) && h.renewals.Allow() {
		return errOutdated
	}
	if r.Header.Get("Upgrade") != agentproto.Upgrade {
		return &peer.Error{Code: http.StatusUpgradeRequired, Message: "this server speaks " + agentproto.Upgrade + "; upgrade the servers before the agents"}
	}
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	if !ownAddress(m, from) {
		if err := h.clones.admit(r.Context(), stranger{string(m.UID), from}); err != nil {
			return err
		}
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	// The connection would keep the parsed certificate, a sixth of a server's heap, and never read it again.
	clear(r.TLS.PeerCertificates)
	l := &link{hub: h, uid: string(m.UID), from: from, conn: conn, issuer: issuer, heardAt: time.Now(), limiter: rate.NewLimiter(messagesPerSecond, messageBurst)}
	// Returning frees the request's buffers and the stack that its handshake grew.
	go l.serve()
	return nil
}

func (l *link) serve() {
	h := l.hub
	_ = l.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // A dead connection fails the write too.
	_, err := io.WriteString(l.conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+agentproto.Upgrade+"\r\n\r\n")
	if err == nil {
		l.socket, err = socketOf(l.conn.(*tls.Conn))
	}
	if err != nil {
		l.end(err)
		return
	}
	l.push() // The first message must be this one, so it goes before the link can be found.
	h.mu.Lock()
	old := h.links[l.uid]
	h.links[l.uid] = l
	h.mu.Unlock()
	if old != nil {
		old.drop()
	}
	l.nudge()
	go l.listen()
}

func (l *link) end(err error) {
	h := l.hub
	defer l.conn.Close()
	defer l.tasks.Lose()
	if errors.Is(err, agentproto.ErrTooLarge) {
		h.node.Log.Warn("dropped an agent's link", "machine", l.uid, "error", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.links[l.uid] == l {
		delete(h.links, l.uid)
	}
}

// drop ends the link without waiting on a peer that has stalled.
func (l *link) drop() {
	if c, ok := l.conn.(interface{ NetConn() net.Conn }); ok {
		c.NetConn().Close()
	}
}

func (l *link) take(message agentproto.FromAgent) {
	l.mu.Lock()
	l.heardAt = time.Now()
	if message.Report != nil {
		l.report = sanitise(message.Report)
	}
	if message.Piece != nil {
		l.tasks.Take(*message.Piece)
	}
	if message.Samples != nil {
		l.samples, l.sampledAt = sanitiseSamples(message.Samples.List), l.heardAt
	}
	if message.Answer != nil {
		if waiting, ok := l.hub.questions.Load(asked{l, message.Answer.ID}); ok {
			chans.Offer(waiting.(chan agentproto.Answer), *message.Answer)
		}
	}
	l.mu.Unlock()
	l.hub.relay.add(l, message.Report != nil || message.Samples != nil)
	if message == (agentproto.FromAgent{}) {
		l.send(agentproto.FromServer{})
	}
}

func (l *link) send(message agentproto.FromServer) {
	l.write(func() error { return agentproto.Write(l.conn, message) })
}

func (l *link) write(write func() error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	if write() != nil {
		l.drop()
	}
}

func (l *link) push() {
	view := l.hub.node.Store.View()
	m := state.MachineByUID(view, l.uid)
	if m == nil { // The certificate dies with its machine.
		l.drop()
		return
	}
	l.mu.Lock()
	l.stranger = !ownAddress(m, l.from)
	l.mu.Unlock()
	var message agentproto.FromServer
	cluster := l.hub.clusterMessage(view, m)
	if hash := revision.Hash(cluster); hash != l.sentCluster {
		l.sentCluster, message.Cluster = hash, cluster
	}
	told := orders.For(view, m)
	if told != nil {
		content := *told
		content.Index = 0
		if hash := revision.Hash(content); hash != l.sentOrders {
			l.sentOrders, message.Orders = hash, told
		}
	}
	if message != (agentproto.FromServer{}) {
		l.send(message)
	}
	if told != nil {
		l.pushMembers(told)
	}
}
