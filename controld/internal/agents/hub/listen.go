package hub

import (
	"bufio"
	"crypto/tls"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
)

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// listen waits for the agent, takes what it has sent, and hands over to a new
// goroutine. Reading grows a stack to four times what waiting needs, and over
// thousands of links those stacks would be a fifth of the server's memory.
func (l *link) listen() {
	woken := false
	err := l.socket.Read(func(fd uintptr) bool {
		ready := woken || readable(fd)
		woken = true
		return ready
	})
	if err == nil {
		err = l.readAll()
	}
	if err != nil {
		l.end(err)
		return
	}
	go l.listen()
}

func readable(fd uintptr) bool {
	var first [1]byte
	_, _, err := syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
	return err != syscall.EAGAIN //nolint:errorlint // It is a bare Errno.
}

// readAll reads at least one message, and returns once no buffer holds another.
func (l *link) readAll() error {
	reader := readers.Get().(*bufio.Reader)
	defer readers.Put(reader)
	reader.Reset(l.conn)
	for {
		message, err := agentproto.Read[agentproto.FromAgent](reader)
		if err != nil {
			return err
		}
		l.take(message)
		if !l.limiter.Allow() {
			time.Sleep(l.limiter.Reserve().Delay())
		}
		// With its deadline past, TLS gives only what it has already read from the socket.
		_ = l.conn.SetReadDeadline(time.Unix(1, 0))
		_, err = reader.Peek(1)
		_ = l.conn.SetReadDeadline(time.Time{})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func socketOf(conn *tls.Conn) (syscall.RawConn, error) {
	return conn.NetConn().(syscall.Conn).SyscallConn()
}
