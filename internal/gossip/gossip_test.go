package gossip

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
)

const heartbeat = 300 * time.Millisecond

var firstKey = NewKey()

// wire counts what a member sends, and can lose its UDP packets.
type wire struct {
	memberlist.NodeAwareTransport
	dropUDP      atomic.Bool
	bytes, dials atomic.Int64
}

func (w *wire) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if w.dropUDP.Load() {
		return time.Now(), nil
	}
	w.bytes.Add(int64(len(packet)))
	return w.NodeAwareTransport.WriteToAddress(packet, to)
}

func (w *wire) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	w.dials.Add(1)
	conn, err := w.NodeAwareTransport.DialAddressTimeout(to, timeout)
	if err != nil {
		return nil, err
	}
	return meteredConn{conn, w}, nil
}

// meteredConn counts both directions, since the other end is not metered.
type meteredConn struct {
	net.Conn
	wire *wire
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.wire.bytes.Add(int64(n))
	return n, err
}

func (c meteredConn) Write(p []byte) (int, error) {
	c.wire.bytes.Add(int64(len(p)))
	return c.Conn.Write(p)
}

type testMember struct {
	*Pool
	wire *wire
}

func join(t testing.TB, cfg Config, seeds ...testMember) testMember {
	t.Helper()
	cfg.Bind = "127.0.0.1"
	if cfg.Keys == nil {
		cfg.Keys = [][]byte{firstKey}
	}
	if cfg.Heartbeat == 0 {
		cfg.Heartbeat = heartbeat
	}
	var addrs []string
	for _, seed := range seeds {
		addrs = append(addrs, seed.Addr().String())
	}
	if addrs != nil {
		cfg.Seeds = func() []string { return addrs }
	}
	w := &wire{}
	pool, err := start(cfg, func(inner memberlist.NodeAwareTransport) memberlist.NodeAwareTransport {
		w.NodeAwareTransport = inner
		return w
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pool.Close() })
	return testMember{pool, w}
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (m testMember) alive() []string {
	m.members.mu.Lock()
	defer m.members.mu.Unlock()
	return slices.Sorted(maps.Keys(m.members.alive))
}

func (m testMember) awaitAlive(t *testing.T, names ...string) {
	t.Helper()
	await(t, fmt.Sprint(names), func() bool { return slices.Equal(m.alive(), names) })
}

func TestMembersSeeServersAndDeaths(t *testing.T) {
	t.Parallel()
	meta := ServerMeta{Agent: "a:1", Raft: "a:2"}
	a := join(t, Config{Name: "a", Advertise: "127.0.0.1", Server: &meta})
	b, c := join(t, Config{Name: "b", Server: new(ServerMeta)}, a), join(t, Config{Name: "c", Server: new(ServerMeta)}, a)
	b.awaitAlive(t, "a", "b", "c")
	if got := b.Servers(); len(got) != 3 || got["a"] != meta {
		t.Errorf("the servers are %v", got)
	}
	c.Close()
	b.awaitAlive(t, "a", "b")
}

func TestLosingUDPKillsNobody(t *testing.T) {
	t.Parallel()
	a := join(t, Config{Name: "a", Server: new(ServerMeta), Heartbeat: 2 * heartbeat})
	b := join(t, Config{Name: "b", Server: new(ServerMeta), Heartbeat: 2 * heartbeat}, a)
	a.awaitAlive(t, "a", "b")
	a.wire.dropUDP.Store(true)
	b.wire.dropUDP.Store(true)
	await(t, "probes over TCP", func() bool { return a.wire.dials.Load() >= 8 || len(a.alive()) < 2 })
	if len(a.alive()) < 2 {
		t.Error("a live member was declared dead")
	}
}

type lockedBuffer struct {
	sync.Mutex
	data []byte
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	b.data = append(b.data, p...)
	return len(p), nil
}

func TestANameMovesOnlyOnceItsHolderIsDead(t *testing.T) {
	t.Parallel()
	a := join(t, Config{Name: "a", Server: new(ServerMeta)})
	first := join(t, Config{Name: "b", Server: &ServerMeta{Agent: "old"}}, a)
	a.awaitAlive(t, "a", "b")
	var log lockedBuffer
	join(t, Config{Name: "b", Server: &ServerMeta{Agent: "new"}, Log: slog.New(slog.NewTextHandler(&log, nil))}, a)
	await(t, "the refusal", func() bool {
		log.Lock()
		defer log.Unlock()
		return bytes.Contains(log.data, []byte("two servers have the same id"))
	})
	if got := a.Servers()["b"].Agent; got != "old" {
		t.Errorf("the name went to %q", got)
	}
	first.Close()
	await(t, "the move", func() bool { return a.Servers()["b"].Agent == "new" })
}

func TestAMemberThatMissedARotationJoinsOnceItHasTheKey(t *testing.T) {
	t.Parallel()
	a := join(t, Config{Name: "a", Server: new(ServerMeta)})
	b := join(t, Config{Name: "b", Server: new(ServerMeta)}, a)
	next := NewKey()
	for _, keys := range [][][]byte{{firstKey, next}, {next, firstKey}, {next}} {
		for _, m := range []testMember{a, b} {
			if err := m.SetKeys(keys); err != nil || KeyringID(m.keyring.GetKeys()) != KeyringID(keys) {
				t.Fatalf("the keys were not taken: %v", err)
			}
		}
	}
	late := join(t, Config{Name: "c", Server: new(ServerMeta)}, a)
	await(t, "two tries", func() bool { return late.wire.dials.Load() >= 2 })
	for _, packet := range [][]byte{{}, {1}, bytes.Repeat([]byte{0xff}, 500)} {
		if _, err := late.wire.WriteTo(packet, a.Addr().String()); err != nil {
			t.Fatal(err)
		}
	}
	a.awaitAlive(t, "a", "b")
	if err := late.SetKeys([][]byte{next}); err != nil {
		t.Fatal(err)
	}
	b.awaitAlive(t, "a", "b", "c")
}

func TestKeyringIDDependsOnTheSetAndTheFirstKey(t *testing.T) {
	a, b, c := NewKey(), NewKey(), NewKey()
	id := KeyringID([][]byte{a, b, c})
	if id != KeyringID([][]byte{a, c, b}) || id == KeyringID([][]byte{b, a, c}) || id == KeyringID([][]byte{a, b}) {
		t.Error("the id does not follow the keys")
	}
}
