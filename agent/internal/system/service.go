package system

import (
	"context"
	"errors"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Service is how a service stands.
type Service struct {
	// State is systemd's SubState, such as running, auto-restart or dead.
	State string
	// PID is its main process, while it is running.
	PID int
	// While it is Resting, Exited was its main process, which ended with the exit Status or, if Killed, by that signal.
	Exited int
	Status int
	Killed bool
}

// Ended reports whether none of it runs, and systemd will not restart it.
func (s Service) Ended() bool { return s.State == "dead" || s.State == "failed" }

// Resting is the State of a service that has exited, and waits for its restart.
const Resting = "auto-restart"

// LookAt returns how a service stands. One that does not exist has ended.
func LookAt(ctx context.Context, unit string) (s Service, err error) {
	const exited = 1 // CLD_EXITED
	err = withSystemd(ctx, func(conn *dbus.Conn) error {
		// Asking for all of a service's properties at once takes several times as long.
		var failures error
		number := func(name string) int {
			property, err := conn.GetServicePropertyContext(ctx, unit, name)
			if failures = errors.Join(failures, err); err != nil {
				return 0
			}
			if signed, ok := property.Value.Value().(int32); ok {
				return int(signed)
			}
			unsigned, _ := property.Value.Value().(uint32)
			return int(unsigned)
		}
		state, err := conn.GetUnitPropertyContext(ctx, unit, "SubState")
		if err != nil {
			return err
		}
		if s.State, _ = state.Value.Value().(string); s.State == "running" {
			s.PID = number("MainPID")
		} else if s.State == Resting {
			s.Exited, s.Status = number("ExecMainPID"), number("ExecMainStatus")
			code := number("ExecMainCode")
			if s.Killed = code != exited; code == 0 { // It has been restarted in between.
				s = Service{State: "start"}
			}
		}
		return failures
	})
	return s, err
}

// Outdated reports whether systemd has yet to read a unit's file as it is now.
func Outdated(ctx context.Context, unit string) (outdated bool, err error) {
	err = withSystemd(ctx, func(conn *dbus.Conn) error {
		property, err := conn.GetUnitPropertyContext(ctx, unit, "NeedDaemonReload")
		outdated = err == nil && property.Value.Value() == true
		return err
	})
	return outdated, err
}
