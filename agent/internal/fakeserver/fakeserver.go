// Package fakeserver stands in for skein-controld in the agent's tests. It
// speaks the agent protocol over real TLS, and says what the test tells it to.
package fakeserver

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/pkg/api/host"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// Heartbeat is the cluster's heartbeat, unless a test changes it.
const Heartbeat = 150 * time.Millisecond

const secret = "the-join-secret"

// State is what all the servers of a Cluster share.
type State struct {
	Cluster agentproto.Cluster
	Orders  *agentproto.Orders
	// CertLife is the life of the certificates issued from now on.
	CertLife time.Duration
	// Refuse, if set, is the status that every request gets.
	Refuse  int
	Bundles map[string][]byte

	// The rest records what agents did.
	Report            *agentproto.Report
	Reports           []agentproto.Report
	Answers           map[uint64]agentproto.Answer
	Pieces            map[uint64][]agentproto.Piece
	UID, Server, Peer string
	EnrolKeys         [][]byte
	Requests, Links   int
	Renewals, Fetches int
	Beats             int
}

// Cluster is a CA and any number of servers.
type Cluster struct {
	t  testing.TB
	ca *certs.CA

	mu    sync.Mutex
	state State
	link  *link
}

// New returns a cluster with no servers.
func New(t testing.TB) *Cluster {
	cert, key, err := certs.NewCA("test", time.Now())
	Must(t, err)
	ca, err := certs.ParseCA(cert, key)
	Must(t, err)
	return &Cluster{t: t, ca: ca, state: State{
		Cluster:  agentproto.Cluster{Heartbeat: host.Duration(Heartbeat)},
		CertLife: time.Hour, Bundles: map[string][]byte{}, Answers: map[uint64]agentproto.Answer{}, Pieces: map[uint64][]agentproto.Piece{},
		Orders: &agentproto.Orders{Epoch: 1, Index: 1, Machine: "web-1", InstanceID: 42, Region: "us-ord", Revision: "r1"},
	}}
}

// Token admits the machine with this uid through these endpoints.
func (c *Cluster) Token(uid string, endpoints ...string) certs.Token {
	return certs.Token{Role: certs.RoleAgent, Endpoints: endpoints, CA: certs.Fingerprint(c.ca.Cert.Raw), ID: uid, Secret: secret}
}

// Get returns the state. Its maps are for Await, which holds the lock.
func (c *Cluster) Get() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

// Set changes the state, and tells the agent how things stand.
func (c *Cluster) Set(change func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
	c.link.send(agentproto.FromServer{Cluster: &c.state.Cluster, Orders: c.state.Orders})
}

// List sends the members of a fleet.
func (c *Cluster) List(members agentproto.Members) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link.send(agentproto.FromServer{Members: &members})
}

// Order sends changed orders under the next index.
func (c *Cluster) Order(change func(*agentproto.Orders)) {
	c.Set(func(s *State) {
		next := *s.Orders
		next.Index++
		change(&next)
		s.Orders = &next
	})
}

// Ask returns the agent's answer: a dry run's diff, or its logs if diff is empty.
func (c *Cluster) Ask(diff string) (answer agentproto.Answer) {
	c.t.Helper()
	c.mu.Lock()
	id := uint64(len(c.state.Answers) + 1)
	c.link.send(agentproto.FromServer{Question: &agentproto.Question{ID: id, Diff: diff}})
	c.mu.Unlock()
	c.Await("an answer", func(s State) bool {
		answer = s.Answers[id]
		return answer.ID == id
	})
	return answer
}

// Logs starts to read logs. For use in Await, it returns what has come so far, and whether that is all.
func (c *Cluster) Logs(logs agentproto.Logs) func(State) (text string, done bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := uint64(len(c.state.Pieces) + 1)
	c.state.Pieces[id] = nil
	c.link.send(agentproto.FromServer{Task: &agentproto.Task{ID: id, Logs: &logs}})
	return func(s State) (text string, done bool) {
		for _, piece := range s.Pieces[id] {
			text, done = text+piece.Stdout+piece.Error, piece.Done
		}
		return text, done
	}
}

// Await fails the test unless the condition comes true.
func (c *Cluster) Await(what string, condition func(State) bool) {
	c.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		c.mu.Lock()
		met, last := condition(c.state), c.state.Report
		c.mu.Unlock()
		if met {
			return
		}
		if time.Now().After(deadline) {
			var report bytes.Buffer
			Must(c.t, agentproto.Write(&report, agentproto.FromAgent{Report: last}))
			c.t.Fatalf("gave up waiting for %s; the last report was %s", what, &report)
		}
	}
}

// AwaitReport returns the latest report once it meets the condition.
func (c *Cluster) AwaitReport(what string, condition func(agentproto.Report) bool) (report agentproto.Report) {
	c.t.Helper()
	c.Await(what, func(s State) bool {
		if s.Report != nil {
			report = *s.Report
		}
		return s.Report != nil && condition(report)
	})
	return report
}

// AwaitBeats lets the agent run for some heartbeats, to show that it does nothing.
func (c *Cluster) AwaitBeats(n int) {
	c.t.Helper()
	target := c.Get().Beats + n
	c.Await("heartbeats", func(s State) bool { return s.Beats >= target })
}

// Serve makes a bundle of these files available, and returns its digest.
func (c *Cluster) Serve(files map[string]string) string {
	digest, packed := Pack(c.t, files)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state.Bundles[digest] = packed
	return digest
}

// Pack makes a bundle in which every file can be run.
func Pack(t testing.TB, files map[string]string) (digest string, packed []byte) {
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(content), 0o755))
	}
	var buffer bytes.Buffer
	digest, err := bundle.Pack(dir, &buffer)
	Must(t, err)
	return digest, buffer.Bytes()
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
