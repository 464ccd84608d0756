// Package command runs the operator's programs: each in its own process group,
// with the machine's identity in its environment and its output capped.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/text"
)

// grace is how long a program has to obey SIGTERM, and how long output is read
// from children that it left running.
const grace = 2 * time.Second

const stateDirVariable = "SKEIN_STATE_DIR"

// Runner runs programs for one machine.
type Runner struct {
	StateDir   string
	Machine    string
	InstanceID int
	Region     string
	// Slot has what a machine knows of its slot, under the names of the facts.
	Slot map[string]string
	Log  *output.Log
}

// Command is one program to run.
type Command struct {
	Argv []string
	// Dir defaults to the state folder.
	Dir string
	Env []string
	// LogAs, if set, copies the output to the log as it comes.
	LogAs output.Source
	// Stdout and Stderr, if set, take the lines of that stream unmasked, which
	// keeps them out of the log and of errors. They are never called at once.
	Stdout, Stderr func(line string)
	// RawStdout and RawStderr, if set, take that stream's bytes instead.
	RawStdout, RawStderr io.Writer
	// Probe marks a program that only looks. It leaves no trace for EndLeftovers.
	Probe bool
	// Warden marks a program that ends all its children on SIGTERM. It gets that signal if the agent dies.
	Warden bool
	// Sweep ends whatever the program leaves running. It has no effect on a Probe.
	Sweep bool
	// Grace, if set, is how long the program has to obey SIGTERM.
	Grace time.Duration
	// User, if set, is who it runs as.
	User *syscall.Credential
	// Started, if set, is told the program's process id. It has no effect on a Probe.
	Started func(pid int)
}

// Error is a program's failure.
type Error struct {
	// Cause is the same each time that a program fails in the same way.
	Cause error
	// Status is the exit status, or -1 if the program did not exit by itself.
	Status int
	// Tail is the end of the output, on one line.
	Tail string

	withheld bool
}

func (e *Error) Error() string {
	if e.Tail == "" {
		return e.Cause.Error()
	}
	return e.Cause.Error() + ": " + e.Tail
}

func (e *Error) Unwrap() error { return e.Cause }

// Status gives the exit status behind an error from Run, or -1 if there is none.
func Status(err error) int {
	if err == nil {
		return 0
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Status
	}
	return -1
}

// SameFailure reports whether two errors differ in no more than a program's
// output. Reports keep the first of such a series, so that a time or a count in
// the output does not make a write to the cluster on every retry. One whose
// output was withheld gives way to one that shows it.
func SameFailure(a, b error) bool {
	return a != nil && b != nil && cause(a) == cause(b)
}

func cause(err error) string {
	failure, ok := errors.AsType[*Error](err)
	switch {
	case !ok:
		return err.Error()
	case failure.withheld:
		return failure.Cause.Error() + withheld
	}
	return failure.Cause.Error()
}

// WithTimeout is context.WithTimeout with a cause fit for an operator.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
}

// Run waits for the program to exit 0. If ctx ends first, the program is killed
// with its children. Those of a program that ends by itself are left alone:
// they may be the workload.
func (r Runner) Run(ctx context.Context, c Command) error {
	if len(c.Argv) == 0 {
		return errors.New("no program is given")
	}
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	cmd.Dir = cmp.Or(c.Dir, r.StateDir)
	cmd.Env = append(r.Environment(cmd.Environ()), c.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL, Credential: c.User}
	if c.Warden {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	}
	cmd.WaitDelay = cmp.Or(c.Grace, grace)
	out := &capture{log: r.Log, source: c.LogAs}
	stdout, err := newPipe(out.stream(c.Stdout, c.RawStdout))
	if err != nil {
		return err
	}
	stderr, err := newPipe(out.stream(c.Stderr, c.RawStderr))
	if err != nil {
		stdout.stopBy(time.Now().Add(grace))
		return errors.Join(err, stdout.finish())
	}
	cmd.Stdout, cmd.Stderr = stdout.writer, stderr.writer
	var groups []int
	var askedAt time.Time
	cmd.Cancel = func() error {
		groups, askedAt = groupsUnder(cmd.Process.Pid), time.Now()
		signalGroups(groups, syscall.SIGTERM)
		return nil
	}

	if c.Probe {
		err = cmd.Run()
	} else {
		trace := newTrace(r.StateDir)
		defer trace.remove()
		cmd.Env = append(cmd.Env, trace.variable())
		if err = cmd.Start(); err == nil {
			trace.started(cmd.Process.Pid)
			if c.Started != nil {
				c.Started(cmd.Process.Pid)
			}
			err = cmd.Wait()
		}
		if c.Sweep && askedAt.IsZero() {
			trace.end(syscall.SIGTERM, grace)
		} else if c.Sweep { // A second SIGTERM would hurry some programs.
			trace.end(0, cmd.WaitDelay-time.Since(askedAt))
		}
	}
	stdout.stopBy(time.Now().Add(grace))
	stderr.stopBy(time.Now().Add(grace))
	if err := errors.Join(stdout.finish(), stderr.finish()); err != nil {
		r.Log.Printf(cmp.Or(c.LogAs, output.Config), "processes that %s left running can no longer write their output: %v", c.Argv[0], err)
	}
	signalGroups(groups, syscall.SIGKILL)
	if err == nil {
		return nil
	}
	failure := &Error{Cause: err, Status: -1, Tail: out.tail(), withheld: out.hid}
	switch {
	case ctx.Err() != nil:
		failure.Cause = context.Cause(ctx)
	case cmd.ProcessState != nil:
		failure.Status = cmd.ProcessState.ExitCode()
	default:
		failure.Cause = CannotStart(c.Argv[0], err)
	}
	return failure
}

// CannotStart says why a program did not start, and what to do about it.
func CannotStart(program string, err error) error {
	program = text.Line(program, 200)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%s is not installed, or not on the agent's PATH", program)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist, or its #! line names a missing program or ends in CRLF", program)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s is not executable; set its run bit with chmod +x", program)
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%s is not a program; a script must start with a #! line, with no byte-order mark before it", program)
	}
	return err
}

// Environment returns all the variables that a program gets, given those that it inherits.
func (r Runner) Environment(inherited []string) []string {
	// What systemd told the agent would mislead its children.
	inherited = slices.DeleteFunc(inherited, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "JOURNAL_STREAM", markVariable}, name)
	})
	// A system service has neither of these, and many tools need both. Later entries win.
	defaults := []string{"LANG=C.UTF-8"}
	if os.Getuid() == 0 {
		defaults = append(defaults, "HOME=/root")
	}
	return slices.Concat(defaults, inherited, r.Identity())
}

// Identity returns the SKEIN_ variables, always in the same order.
func (r Runner) Identity() []string {
	all := []string{
		"SKEIN_MACHINE=" + r.Machine,
		"SKEIN_INSTANCE_ID=" + strconv.Itoa(r.InstanceID),
		"SKEIN_REGION=" + r.Region,
		stateDirVariable + "=" + r.StateDir,
	}
	for _, name := range slices.Sorted(maps.Keys(r.Slot)) {
		all = append(all, strings.ToUpper(name)+"="+r.Slot[name])
	}
	return all
}
