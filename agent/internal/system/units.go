// Package system asks the host about itself: its systemd units, its
// connections, and whether it has finished booting.
package system

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

// withSystemd connects afresh each time, so that a restart of systemd or of
// the bus needs no handling.
func withSystemd(ctx context.Context, use func(*dbus.Conn) error) error {
	conn, err := dbus.NewWithContext(ctx)
	if err != nil {
		return fmt.Errorf("cannot reach systemd: %w", err)
	}
	defer conn.Close()
	return use(conn)
}

// fullName reads a name without a type as systemctl does.
func fullName(unit string) string {
	types := []string{".service", ".socket", ".target", ".timer", ".mount", ".automount", ".path", ".swap", ".slice", ".scope", ".device"}
	if slices.Contains(types, path.Ext(unit)) {
		return unit
	}
	return unit + ".service"
}

// UnitActive returns nil if the unit is active, and otherwise says what it is.
func UnitActive(ctx context.Context, unit string) error {
	unit = fullName(unit)
	return withSystemd(ctx, func(conn *dbus.Conn) error {
		found, err := conn.ListUnitsByNamesContext(ctx, []string{unit})
		switch {
		case err != nil:
			return err
		case len(found) == 0 || found[0].LoadState == "not-found":
			return fmt.Errorf("unit %s does not exist", unit)
		case found[0].ActiveState != "active" && found[0].ActiveState != "reloading":
			return fmt.Errorf("unit %s is %s", unit, found[0].ActiveState)
		}
		return nil
	})
}

// StartUnit returns once the unit has started.
func StartUnit(ctx context.Context, unit string) error {
	return runJob(ctx, fullName(unit), (*dbus.Conn).StartUnitContext)
}

// StopUnit returns once the unit has stopped. A unit that does not exist is an
// error, since a misspelt name would otherwise acknowledge a drain.
func StopUnit(ctx context.Context, unit string) error {
	return runJob(ctx, fullName(unit), (*dbus.Conn).StopUnitContext)
}

// JobError is a start or stop that systemd tried, and that failed.
type JobError struct{ unit, outcome string }

func (e *JobError) Error() string {
	return fmt.Sprintf("systemd's job ended as %q; see journalctl -u %s", e.outcome, e.unit)
}

type job func(conn *dbus.Conn, ctx context.Context, unit, mode string, result chan<- string) (int, error)

func runJob(ctx context.Context, unit string, start job) error {
	return withSystemd(ctx, func(conn *dbus.Conn) error {
		result := make(chan string, 1)
		if _, err := start(conn, ctx, unit, "replace", result); err != nil {
			return err
		}
		for {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case outcome := <-result:
				if outcome != "done" {
					return &JobError{unit, outcome}
				}
				return nil
			case <-time.After(time.Second):
				if !conn.Connected() {
					return errors.New("lost the connection to systemd")
				}
			}
		}
	})
}

// Reload has systemd read its unit files again.
func Reload(ctx context.Context) error {
	return withSystemd(ctx, func(conn *dbus.Conn) error { return conn.ReloadContext(ctx) })
}
