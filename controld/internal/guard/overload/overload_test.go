package overload

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestTheMeterCountsDelaysForThreeHeartbeats(t *testing.T) {
	m, now := NewMeter(10*time.Second, nil), time.Now()
	for _, step := range []struct{ slept, late, lost time.Duration }{
		{1, 0, 0}, {1, 4, 4}, {1, 0, 4}, {1, 7, 11}, {25, 0, 7}, {6, 0, 0}, {1, 60, 60},
	} {
		m.due = now.Add(step.slept * time.Second)
		now = m.due.Add(step.late * time.Second)
		if late := m.woke(now); late != (step.late > 0) || m.Lost() != step.lost*time.Second {
			t.Fatalf("%+v: late is %v, with %s lost", step, late, m.Lost())
		}
	}
	if m.due = time.Now().Add(-time.Minute); m.Lost() < 2*time.Minute || m.Total() != 71*time.Second {
		t.Errorf("before waking from a pause, %s is lost, of %s", m.Lost(), m.Total())
	}
}

func limitedServer(t *testing.T) (*Handshakes, func() error) {
	model := httptest.NewTLSServer(nil)
	t.Cleanup(model.Close)
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g, server := NewHandshakes(inner), &http.Server{Handler: http.NotFoundHandler(), ConnState: Admit, ErrorLog: log.New(io.Discard, "", 0)}
	go server.Serve(g.Listener(&tls.Config{Certificates: model.TLS.Certificates})) //nolint:errcheck // It ends when closed.
	t.Cleanup(func() { server.Close() })
	return g, func() error {
		defer model.Client().CloseIdleConnections()
		response, err := model.Client().Get("https://" + inner.Addr().String())
		if err == nil {
			response.Body.Close()
		}
		return err
	}
}

func TestAHandshakeThatGetsNoTurnIsShed(t *testing.T) {
	g, call := limitedServer(t)
	for range cap(g.turns) {
		g.turns <- struct{}{}
	}
	if err := call(); err == nil || g.Shed() != 1 || g.Overrun() != 1 {
		t.Fatalf("%d were shed, and the call gave %v", g.Shed(), err)
	}
	<-g.turns
	for range 3 { // Each gives its turn back.
		if err := call(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestIdleConnectionsKeepNobodyOut(t *testing.T) {
	g, call := limitedServer(t)
	for range maxPending + 10 {
		conn, err := net.Dial("tcp", g.inner.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	if err := call(); err != nil || g.Shed() != 11 || g.Overrun() != 0 {
		t.Errorf("%d were shed, and the call gave %v", g.Shed(), err)
	}
}

func TestRequestsPastTheLimitAreRefused(t *testing.T) {
	var handler http.Handler
	status := func() int {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, nil)
		return w.Code
	}
	handler = AtMost(1, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if got := status(); got != http.StatusServiceUnavailable {
			t.Errorf("a second request got %d", got)
		}
	}))
	if first, later := status(), status(); first != http.StatusOK || later != http.StatusOK {
		t.Errorf("lone requests got %d and %d", first, later)
	}
}

func TestOnlyALargeHeapThatAllocatesLittleIsCalm(t *testing.T) {
	var h habit
	var total uint64
	for i, step := range []struct {
		seconds, liveMiB, mibPerSecond uint64
		calm                           bool
	}{{9, 10, 0, false}, {9, 200, 100, false}, {4, 200, 1, false}, {1, 200, 1, true}, {2, 200, 30, true}, {1, 200, 90, false}, {9, 200, 10, false}} {
		for range step.seconds {
			total += step.mibPerSecond << 20
			h.see(step.liveMiB<<20, total)
		}
		if h.calm != step.calm {
			t.Fatalf("step %d: calm is %v", i, h.calm)
		}
	}
}

// hesitant holds back all that a caller sends after its hello.
type hesitant struct {
	net.Conn
	answered, goOn chan struct{}
	writes         int
}

func (h *hesitant) Write(p []byte) (int, error) {
	if h.writes++; h.writes == 2 {
		close(h.answered)
		<-h.goOn
	}
	return h.Conn.Write(p)
}

func TestACrowdDoesNotPushOutAHandshakeThatIsPaidFor(t *testing.T) {
	g, call := limitedServer(t)
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", g.inner.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	slow, status := &hesitant{Conn: dial(), answered: make(chan struct{}), goOn: make(chan struct{})}, make(chan string)
	go func() {
		conn := tls.Client(slow, &tls.Config{InsecureSkipVerify: true})
		fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
		line, _ := bufio.NewReader(conn).ReadString('\n')
		status <- line
	}()
	<-slow.answered
	for range maxPending + 10 {
		dial()
	}
	if err := call(); err != nil { // It is accepted after the crowd.
		t.Fatal(err)
	}
	close(slow.goOn)
	if got := <-status; got != "HTTP/1.0 404 Not Found\r\n" {
		t.Errorf("the slow caller got %q", got)
	}
}
