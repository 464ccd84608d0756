package main

import (
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

// share is what a fleet's size costs one of its agents.
type share struct{ rss, bytesPerSecond float64 }

// watchShare gives one machine of the load generator's fleet a real agent, and
// listens on the gossip ports of a hundred others. The result reads the share since then.
func (c *cluster) watchShare(agents *load, size int) func() share {
	const listeners = 100
	c.scale(size - 1)
	c.awaitReady()
	var received counter
	for _, in := range agents.instances(listeners) {
		c.countGossip(in, &received)
	}
	began, booted := time.Now(), make(chan linodesim.Instance, 1)
	agents.instead.Store(&booted)
	c.scale(size)
	in := <-booted
	agent := must(c.InstallAgent(in, rig.JoinLine(in.UserData)))
	check(agent.Start())
	c.awaitReady()
	return func() share {
		return share{usageOf(agent.PID()).rss, float64(received.Load()) / listeners / time.Since(began).Seconds()}
	}
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func (c *cluster) countGossip(in linodesim.Instance, received *counter) {
	address := net.JoinHostPort(in.PublicIPv4, strconv.Itoa(c.Servers()[0].Ports.Gossip))
	packets, streams := must(net.ListenPacket("udp", address)), must(net.Listen("tcp", address))
	c.cleanups = append(c.cleanups, func() { packets.Close(); streams.Close() })
	go io.Copy(received, packets.(*net.UDPConn)) //nolint:errcheck // It ends when closed.
	go func() {
		for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
			_, _ = io.Copy(received, conn) // What came before a reset counts too.
			conn.Close()
		}
	}()
}
