// Package service owns what both daemons need to live under systemd: logs that
// read well in the journal, readiness, status text and the watchdog.
package service

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/coreos/go-systemd/v22/journal"
	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/version"
)

// NewLogger logs to stderr, without times if the journal adds its own.
func NewLogger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if journaled, _ := journal.StderrIsJournalStream(); journaled {
		options.ReplaceAttr = func(groups []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey && len(groups) == 0 {
				return slog.Attr{}
			}
			return attr
		}
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// Supervisor talks to systemd, if that is who started the program.
type Supervisor struct {
	// Watchdog fires when a Ping is due, and never if systemd wants none.
	Watchdog <-chan time.Time
	status   string
}

// Ready says that the program has started. Call it without waiting for the
// cluster, or an outage would fail the unit and hold up the boot.
func Ready() *Supervisor {
	s := &Supervisor{}
	if limit, err := daemon.SdWatchdogEnabled(false); err == nil && limit > 0 {
		s.Watchdog = time.Tick(limit / 3)
	}
	notify(daemon.SdNotifyReady)
	return s
}

// Ping says that the main loop is alive.
func (*Supervisor) Ping() { notify(daemon.SdNotifyWatchdog) }

// Stopping says that a clean stop has begun.
func (*Supervisor) Stopping() { notify(daemon.SdNotifyStopping) }

// Show sets the line that `systemctl status` shows.
func (s *Supervisor) Show(status string) {
	if status != s.status {
		s.status = status
		notify("STATUS=" + text.Line(status, 300))
	}
}

func notify(message string) {
	_, _ = daemon.SdNotify(false, message) // systemd itself acts on a message that is lost.
}

// Main runs a program's command until it ends or is told to stop, and exits with 1 after an error.
func Main(root *cobra.Command) {
	root.Version, root.SilenceUsage, root.SilenceErrors = version.String(), true, true
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, root.Name()+":", text.Line(err.Error(), 4000))
		os.Exit(1)
	}
}
