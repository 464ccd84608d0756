package exec

import (
	"context"
	"encoding/json"
	"net"
	"sync"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

const (
	tunnelPath = "/agent-tasks"
	// Each end writes at least once a tunnelBeat, and gives the other up after tunnelSilence.
	tunnelBeat, tunnelSilence = time.Second, 10 * time.Second
)

// tunnel carries one request's tasks to another server, and their outcomes
// back. One connection serves them all, however many run at once.
type tunnel[Out, In addressed | outcome] struct {
	conn    net.Conn
	writing sync.Mutex
}

func (t *tunnel[Out, In]) write(message Out) {
	t.writing.Lock()
	defer t.writing.Unlock()
	_ = t.conn.SetWriteDeadline(time.Now().Add(tunnelSilence)) // A dead connection fails the write too.
	if json.NewEncoder(t.conn).Encode(message) != nil {
		t.conn.Close()
	}
}

// run passes on what arrives until the connection ends. A message with no id is a sign of life.
func (t *tunnel[Out, In]) run(take func(In)) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	defer t.conn.Close()
	go func() {
		for beat := time.Tick(tunnelBeat); chans.Wait(ctx, beat); {
			t.write(*new(Out))
		}
	}()
	for decoder := json.NewDecoder(t.conn); ; {
		var message In
		_ = t.conn.SetReadDeadline(time.Now().Add(tunnelSilence))
		if decoder.Decode(&message) != nil {
			return
		}
		take(message)
	}
}

// hangUp has the other end close the connection once it has read all that was
// sent. Closing it here, with an answer unread, could discard a cancel.
func (t *tunnel[Out, In]) hangUp() {
	t.writing.Lock()
	defer t.writing.Unlock()
	if half, ok := t.conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		t.conn.Close()
	}
}

// serveTunnel runs another server's tasks. If that server dies, its logs end and its commands run on.
func (d *Dispatcher) serveTunnel(conn net.Conn) {
	t, readers := &tunnel[outcome, addressed]{conn: conn}, map[uint64]string{}
	t.run(func(req addressed) {
		if req.Task.Logs != nil {
			readers[req.Task.ID] = req.UID
		}
		d.pass(req, func(o outcome) { go t.write(o) })
	})
	for id, uid := range readers {
		d.pass(addressed{uid, agentproto.Task{ID: id, Cancel: true}}, nil)
	}
}
