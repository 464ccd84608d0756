package gossip

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// maxStreams bounds the connections being answered. Further ones are closed unread.
const maxStreams = 16

// transport is memberlist's own, but dials from the address that it listens on,
// and answers only so many connections at once.
type transport struct {
	*memberlist.NetTransport
	source  net.Addr
	streams chan net.Conn
	closed  chan struct{}
}

func listen(bind string, port int, logger *log.Logger) (*transport, error) {
	bind = cmp.Or(bind, "0.0.0.0")
	ip := net.ParseIP(bind)
	if ip == nil {
		return nil, fmt.Errorf("listen for gossip: %q is not an IP address", bind)
	}
	config := &memberlist.NetTransportConfig{BindAddrs: []string{bind}, BindPort: port, Logger: logger}
	inner, err := memberlist.NewNetTransport(config)
	// The port that is free for TCP may be taken for UDP.
	for tries := 1; err != nil && port == 0 && tries < 10; tries++ {
		inner, err = memberlist.NewNetTransport(config)
	}
	if err != nil {
		return nil, fmt.Errorf("listen for gossip: %w", err)
	}
	t := &transport{NetTransport: inner, streams: make(chan net.Conn, maxStreams), closed: make(chan struct{})}
	go t.admit()
	if !ip.IsUnspecified() {
		t.source = &net.TCPAddr{IP: ip}
	}
	return t, nil
}

func (t *transport) admit() {
	places := make(chan struct{}, maxStreams)
	for {
		select {
		case <-t.closed:
			return
		case conn := <-t.NetTransport.StreamCh():
			select {
			case places <- struct{}{}:
				t.streams <- stream{conn, sync.OnceFunc(func() { <-places })}
			default:
				conn.Close()
			}
		}
	}
}

type stream struct {
	net.Conn
	release func()
}

func (s stream) Close() error {
	s.release()
	return s.Conn.Close()
}

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	defer close(t.closed)
	return t.NetTransport.Shutdown()
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout, LocalAddr: t.source}
	return dialer.Dial("tcp", to.Addr)
}
