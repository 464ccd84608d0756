package app

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	// crashLoop is how many exits make one, if the application never stays up in between.
	crashLoop = 3
	// moment is how long an application with no port must run to be up.
	moment = time.Second
	// steadyHeartbeats is the default soak, which must not miss an exit.
	steadyHeartbeats = 6
	// strangerWait outlasts a restart, during which the application's own listener can look like another's.
	strangerWait = 300 * time.Millisecond

	lastLines  = 5
	maxMessage = 540
)

// Health is how the application fares.
type Health struct {
	// Up is true once it listens on its port, or has run for a moment if it has none. One exit does not end that.
	Up bool
	// Faltering is true for a while after an exit.
	Faltering bool
	// Failure says why it does not keep running, and stays the same through restarts.
	Failure  string
	Crashing bool
	// Abandoned is true if nothing is restarting it.
	Abandoned bool
}

// history is what has been seen of the application since the agent started it. It does no I/O.
type history struct {
	port      int
	heartbeat time.Duration

	// exits counts those since it last ran steadily, of which the last ended a life of lastLife.
	exits    int
	lastLife time.Duration
	// exited is the process that was last counted.
	exited int
	// since is when the present life began, or zero between lives. up is whether that one has come up.
	since      time.Time
	up, everUp bool
	// ended is whether the last look found nothing restarting it, and abandoned whether the last two did.
	ended, abandoned bool
	// crash describes the crash loop that it is in, and ran is whether the command was started in it.
	crash string
	ran   bool
	// stranger has been seen on its port since strangerAt, and taken is set once that is sure.
	stranger   string
	strangerAt time.Time
	taken      bool
}

func (h *history) steady() time.Duration { return max(steadyHeartbeats*h.heartbeat, 2*moment) }

// recovery is how long it must stay up to be out of a crash loop. A fleet
// whose database has come back should not wait a whole soak.
func (h *history) recovery() time.Duration {
	return min(h.steady(), max(h.heartbeat, moment, 2*h.lastLife))
}

func (h *history) see(service system.Service) {
	// A unit passes through that state on its way to a restart.
	h.abandoned, h.ended = h.ended && service.Ended(), service.Ended()
	if service.State == system.Resting {
		h.count(service.Exited)
	}
}

// count takes in an exit, which may be seen both as it happens and afterwards.
func (h *history) count(pid int) {
	if pid != h.exited {
		h.exits, h.exited = h.exits+1, pid
	}
}

func (h *history) lifeEnds(pid int, now time.Time) {
	if pid != h.exited { // A supervisor may go on naming a process that has exited.
		h.lastLife = now.Sub(h.since)
	}
	h.count(pid)
	h.since, h.up = time.Time{}, false
}

// seePort notes whether the port answers, and who else than the application holds it.
func (h *history) seePort(answers bool, stranger string, now time.Time) {
	if stranger != h.stranger {
		h.stranger, h.strangerAt = stranger, now
	}
	h.taken = stranger != "" && now.Sub(h.strangerAt) >= strangerWait
	h.up = answers && stranger == "" && !h.since.IsZero()
}

// age takes in that the present life has lasted until now. It returns how long until that next matters, or zero.
func (h *history) age(now time.Time) (next time.Duration) {
	lived := now.Sub(h.since)
	h.up = h.up || h.port == 0 && lived >= moment
	h.everUp = h.everUp || h.up
	if h.up && lived >= h.recovery() {
		h.crash = ""
	}
	if h.up && lived >= h.steady() {
		h.exits = 0
	}
	switch {
	case !h.up:
		return max(0, moment-lived)
	case h.crash != "":
		return h.recovery() - lived
	case h.exits > 0:
		return h.steady() - lived
	}
	return 0
}

func (h *history) health() Health {
	switch {
	case h.taken:
		return Health{Failure: fmt.Sprintf("port %d is taken by %s; stop that, or give the application another port", h.port, text.Line(h.stranger, 40)), Abandoned: h.abandoned}
	case h.abandoned:
		return Health{Failure: "its unit has stopped, or cannot start; see `systemctl status " + launch.Name + "` on the machine", Abandoned: true}
	case h.crash != "":
		return Health{Failure: h.crash, Crashing: h.ran}
	}
	up := h.up || h.everUp && h.exits <= 1
	return Health{Up: up, Faltering: up && (h.exits > 0 || !h.up)}
}

// describeCrash fits in as many of the last lines as it can, each once. They are masked already.
func describeCrash(ended system.Service, lines []string) string {
	message := fmt.Sprintf("it keeps exiting, with status %d", ended.Status)
	if ended.Killed {
		message = fmt.Sprintf("it keeps being ended by a signal (%s)", syscall.Signal(ended.Status))
	} else if ended.Status == launch.CannotStart {
		message = "its command cannot be started"
	}
	var shown []string
	room := maxMessage - len(message) - len("; its last lines: ")
	for _, line := range slices.Backward(lines) {
		if line = text.Line(line, maxMessage*2/3); line == "" || slices.Contains(shown, line) {
			continue
		}
		if room -= len(line) + len(" | "); room < 0 || len(shown) == lastLines {
			break
		}
		shown = slices.Insert(shown, 0, line)
	}
	if len(shown) == 0 {
		return message + ", and prints nothing"
	}
	return message + "; its last lines: " + strings.Join(shown, " | ")
}
