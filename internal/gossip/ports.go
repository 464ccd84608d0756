package gossip

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// AnyPortAnswers reports whether one of some TCP ports accepts a connection in time.
// Each is an address and a port, never a name. From is the local address, or nil for any.
func AnyPortAnswers(ctx context.Context, from net.IP, ports []string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	dialer, answers := net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}, make(chan bool, len(ports))
	for _, port := range ports {
		go func() {
			var conn net.Conn
			if _, err := netip.ParseAddrPort(port); err == nil {
				conn, _ = dialer.DialContext(ctx, "tcp", port) // Why it does not answer makes no difference.
			}
			if answers <- conn != nil; conn != nil {
				_ = conn.Close()
			}
		}()
	}
	for range ports {
		if <-answers {
			return true
		}
	}
	return false
}
