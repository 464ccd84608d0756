package gossip

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/skein-fleet/skein/internal/chans"
)

// AnyPortAnswers reports whether one of some TCP ports accepts a connection in time.
// Each is an address and a port, never a name. From is the local address, or nil for any.
func AnyPortAnswers(ctx context.Context, from net.IP, ports []string, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}
	for _, err := range chans.Each(ports, func(port string) error {
		if _, err := netip.ParseAddrPort(port); err != nil {
			return err
		}
		conn, err := dialer.DialContext(ctx, "tcp", port)
		if err == nil {
			_ = conn.Close()
		}
		return err
	}) {
		if err == nil {
			return true
		}
	}
	return false
}
