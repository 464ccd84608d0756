package gossip

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func (m testMember) reaches(t testing.TB, name string, other testMember, servers map[string]ServerMeta) bool {
	return m.Reach(t.Context(), name, other.Addr(), servers)
}

func TestAMemberOnCallAnswersOnlyForItselfAndOnlyWithTheKey(t *testing.T) {
	t.Parallel()
	a, b := join(t, Config{Name: "a"}), join(t, Config{Name: "b"})
	await(t, "an answer", func() bool { return a.reaches(t, "b", b, nil) })
	if a.reaches(t, "the address's last holder", b, nil) {
		t.Error("b answered for another")
	}
	if join(t, Config{Name: "c", Keys: [][]byte{NewKey()}}).reaches(t, "b", b, nil) {
		t.Error("b answered the wrong key")
	}
	a.wire.dropUDP.Store(true)
	b.wire.dropUDP.Store(true)
	await(t, "an answer by TCP", func() bool { return a.reaches(t, "b", b, nil) })
	b.Close()
	if a.reaches(t, "b", b, nil) {
		t.Error("a dead member was reached")
	}
}

func TestAMemberThatReadsNoNotesIsReached(t *testing.T) {
	t.Parallel()
	a, old := join(t, Config{Name: "a"}), join(t, Config{Name: "old", Server: new(ServerMeta)})
	old.members.pool.Store(nil)
	await(t, "an answer", func() bool { return a.reaches(t, "old", old, nil) })
}

func TestServersThatMovedMeetAtAMachine(t *testing.T) {
	t.Parallel()
	machine, a, b := join(t, Config{Name: "m"}), join(t, Config{Name: "a", Server: new(ServerMeta)}), join(t, Config{Name: "b", Server: new(ServerMeta)})
	await(t, "each to know the other", func() bool {
		a.reaches(t, "m", machine, map[string]ServerMeta{"a": {Raft: "a:2"}})
		b.reaches(t, "m", machine, map[string]ServerMeta{"b": {Raft: "b:2"}})
		return a.Servers()["b"].Raft == "b:2" && b.Servers()["a"].Raft == "a:2" && len(machine.Servers()) == 2
	})
}

func TestAPoolForgetsAMemberThatGoesOnCallAndNeverLearnsOfItAgain(t *testing.T) {
	t.Parallel()
	a := join(t, Config{Name: "a", Server: new(ServerMeta)})
	b := join(t, Config{Name: "b", Server: new(ServerMeta)}, a)
	a.awaitAlive(t, "a", "b")
	b.Close()
	b = join(t, Config{Name: "b", Port: int(b.addr.Port())}, a)
	a.awaitAlive(t, "a")
	await(t, "a join", func() bool { _, err := a.list.Join([]string{b.Addr().String()}); return err == nil })
	if len(a.alive()) != 1 || len(b.alive()) != 0 || b.wire.dials.Load() != 0 {
		t.Errorf("a has %v, and b has %v after %d calls", a.alive(), b.alive(), b.wire.dials.Load())
	}
}

func TestJoinsDoNotPileUpOnASeedThatHangs(t *testing.T) {
	t.Parallel()
	seed, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer seed.Close()
	a := join(t, Config{Name: "a", Server: new(ServerMeta), Heartbeat: 20 * time.Millisecond, Seeds: func() []string { return []string{seed.Addr().String()} }})
	first, err := seed.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	_, _ = io.Copy(io.Discard, first) // It gives up after a hundred heartbeats.
	if dials := a.wire.dials.Load(); dials > 2 {
		t.Errorf("%d joins began during the first", dials-1)
	}
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	t.Parallel()
	a := join(t, Config{Name: "a", Heartbeat: time.Hour})
	var last net.Conn
	for range maxStreams + 1 {
		conn, err := net.Dial("tcp", a.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		last = conn
	}
	_ = last.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := last.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the last connection was kept")
	}
}

// BenchmarkOnCall gives the payload that a member sends when left alone for ten
// heartbeats, and that both send when one tries the other.
func BenchmarkOnCall(b *testing.B) {
	one, other := join(b, Config{Name: "one"}), join(b, Config{Name: "other"})
	for b.Loop() {
		time.Sleep(10 * heartbeat)
	}
	b.ReportMetric(float64(one.wire.bytes.Swap(0))/b.Elapsed().Seconds(), "B/idle-s")
	server := ServerMeta{Agent: "203.0.113.100:7441"}
	if !one.reaches(b, "other", other, map[string]ServerMeta{"first-server": server, "second-server": server, "third-server": server}) {
		b.Fatal("no answer")
	}
	b.ReportMetric(float64(one.wire.bytes.Load()+other.wire.bytes.Load()), "B/reach")
}
