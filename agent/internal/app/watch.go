package app

import (
	"context"
	"net"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/readiness"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/backoff"
)

const (
	// restingPoll is short enough to see each wait for a restart, which alone shows the exit status.
	restingPoll = 100 * time.Millisecond
	slowestPoll = time.Second
)

// Watcher follows one start of the application.
type Watcher struct {
	Commands command.Runner
	// Address is where the port is. Nil means loopback.
	Address   net.IP
	Port      int
	Heartbeat time.Duration
	// Began is when it was started. Adopted says that it may have been running for long before.
	Began   time.Time
	Adopted bool
	// Changed is told each new Health.
	Changed func(Health)

	history history
	told    Health
}

// Watch runs until ctx ends, and may go beside the Keeper's other calls. While the application runs steadily, it does nothing.
func (k *Keeper) Watch(ctx context.Context, w Watcher) {
	h := &w.history
	h.port, h.heartbeat = w.Port, w.Heartbeat
	for wait := time.Duration(0); backoff.Sleep(ctx, wait); {
		now, err := k.supervisor.look(ctx)
		if err != nil {
			wait = slowestPoll
			continue
		}
		h.see(now)
		if now.State == system.Resting && h.exits >= crashLoop && h.crash == "" {
			lines := k.supervisor.lastLines(ctx, w.Commands, w.Began)
			for i := range lines {
				lines[i] = w.Commands.Log.CleanForAll(lines[i])
			}
			h.crash, h.ran = describeCrash(now, lines), now.Status != launch.CannotStart
		}
		if now.PID != 0 {
			w.follow(ctx, now.PID)
			wait = restingPoll / 10
		} else {
			w.tryPort(ctx, 0)
			w.tell()
			if wait = min(readiness.Soon(w.Began), restingPoll); h.exits > 0 || now.Ended() {
				wait = restingPoll
			}
		}
		w.Adopted = false
	}
}

// follow returns when the process has exited.
func (w *Watcher) follow(ctx context.Context, pid int) {
	alive, exited := context.WithCancel(ctx)
	go func() {
		defer exited()
		system.AwaitExit(ctx, pid)
	}()
	h := &w.history
	if h.since = time.Now(); w.Adopted {
		h.since = h.since.Add(-moment)
	}
	for alive.Err() == nil {
		if !h.up {
			w.tryPort(alive, pid)
		}
		wait := h.age(time.Now())
		w.tell()
		switch {
		case h.stranger != "" && !h.taken:
			wait = restingPoll
		case h.taken:
			wait = slowestPoll
		case w.Port != 0 && !h.up:
			wait = min(readiness.Soon(h.since), slowestPoll)
		case wait == 0:
			<-alive.Done()
		}
		backoff.Sleep(alive, wait)
	}
	h.lifeEnds(pid, time.Now())
}

func (w *Watcher) tryPort(ctx context.Context, pid int) {
	if w.Port == 0 {
		return
	}
	address := w.Address
	if address == nil {
		address = net.IPv4(127, 0, 0, 1)
	}
	var stranger string
	conn, err := (&net.Dialer{Timeout: slowestPoll}).DialContext(ctx, "tcp", net.JoinHostPort(address.String(), strconv.Itoa(w.Port)))
	if err == nil {
		_ = conn.Close()
		stranger = system.Stranger(address, w.Port, pid)
	}
	if ctx.Err() == nil {
		w.history.seePort(err == nil, stranger, time.Now())
	}
}

func (w *Watcher) tell() {
	if health := w.history.health(); health != w.told {
		w.told = health
		w.Changed(health)
	}
}
