// Package overlay runs a dry run's programs in a throwaway copy of the machine.
// They see its files and its processes, but what they write stays in memory and
// is listed, and systemd answers their questions and refuses their orders.
//
// It guards against accidents, not against hostile code.
//
// The agent starts itself again as a warden, which builds the copy in a mount
// namespace of its own, so the kernel removes all of it however the run ends.
package overlay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/skein-fleet/skein/agent/internal/command"
)

// Subcommand is the first argument with which the agent must call Serve.
const Subcommand = "overlay"

const accountFile = "overlay.json"

// Write is a file that a program tried to change.
type Write struct {
	Path    string
	Removed bool
}

// account is what the warden tells the agent.
type account struct {
	// Problem says why the run has no verdict.
	Problem string
	Writes  []Write
	// Omitted counts the writes beyond maxWrites.
	Omitted int
}

// Run is commands.Run in an overlay. Only scratch, which must exist, is really written to.
func Run(ctx context.Context, commands command.Runner, c command.Command, scratch string) (writes []Write, omitted int, err error) {
	if os.Geteuid() != 0 {
		return nil, 0, cannotMake(errors.New("the agent does not run as root"))
	}
	c.Argv, c.Warden = slices.Concat([]string{"/proc/self/exe", Subcommand, scratch}, c.Argv), true
	// Without these, systemctl may ignore a question, or insist on systemd's private socket.
	c.Env = slices.Concat(c.Env, []string{"SYSTEMD_IGNORE_CHROOT=1", "SYSTEMCTL_FORCE_BUS=1"})
	runErr := commands.Run(ctx, c)

	var told account
	path := filepath.Join(scratch, accountFile)
	data, err := os.ReadFile(path)
	if err == nil {
		err = errors.Join(json.Unmarshal(data, &told), os.Remove(path))
	}
	switch {
	case ctx.Err() != nil && runErr != nil:
		return told.Writes, told.Omitted, runErr
	case err != nil && runErr != nil:
		return nil, 0, cannotMake(errors.New(runErr.Error())) // Its exit status is not the program's.
	case err != nil:
		return nil, 0, fmt.Errorf("read what the dry run tried to write: %w", err)
	case told.Problem != "":
		return told.Writes, told.Omitted, errors.New(told.Problem)
	}
	return told.Writes, told.Omitted, runErr
}

func cannotMake(cause error) error {
	return fmt.Errorf("cannot make the overlay that keeps a dry run from changing the machine: %w; "+
		"the agent needs root, the right to mount, and a kernel with overlayfs", cause)
}
