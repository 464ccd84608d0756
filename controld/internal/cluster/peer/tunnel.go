package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
)

// tunnelAccepted is the whole of the answer that opens a tunnel.
const tunnelAccepted = "HTTP/1.1 101 Switching Protocols\r\n\r\n"

// Tunnel opens a connection of its own to a handler made by HandleTunnel. Ctx bounds only the opening.
func (n *Network) Tunnel(ctx context.Context, server, path string) (net.Conn, error) {
	conn, err := n.dial(ctx, server, httpProtocol)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	answer := make([]byte, len(tunnelAccepted))
	if _, err = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: peer\r\n\r\n", path); err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	if !keep() || string(answer) != tunnelAccepted {
		conn.Close()
		return nil, errors.Join(errors.New("the server opened no tunnel"), err)
	}
	return conn, nil
}

// HandleTunnel gives serve the connections that members open with Tunnel. It must close them.
func (n *Network) HandleTunnel(path string, serve func(net.Conn)) {
	n.Mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, tunnelAccepted) // If it fails, so does serve's first read.
			serve(conn)
		}
	})
}
