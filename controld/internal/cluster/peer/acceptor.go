package peer

import (
	"net"
	"sync"
)

// acceptor is a listener for connections that were accepted elsewhere.
type acceptor struct {
	id     string
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newAcceptor(id string) *acceptor {
	return &acceptor{id: id, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (a *acceptor) offer(conn net.Conn) {
	select {
	case a.conns <- conn:
	case <-a.closed:
		conn.Close()
	}
}

func (a *acceptor) Accept() (net.Conn, error) {
	select {
	case conn := <-a.conns:
		return conn, nil
	case <-a.closed:
		return nil, net.ErrClosed
	}
}

func (a *acceptor) Close() error {
	a.once.Do(func() { close(a.closed) })
	return nil
}

func (a *acceptor) Addr() net.Addr { return &net.UnixAddr{Net: "skein", Name: a.id} }
