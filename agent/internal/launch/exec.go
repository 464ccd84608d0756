package launch

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/agent/internal/command"
)

// The subcommands of skein-agent that this package serves.
const (
	ExecCommand = "launch"
	InitCommand = "init"
)

// CannotStart is the exit status of either if the application's command could not be started.
const CannotStart = 127

// Exec is the start of the application's unit. It reads the Spec that systemd
// has opened as its input, and becomes the program or podman. It returns only if that fails.
func Exec() error {
	s, err := Read(os.Stdin)
	if err != nil {
		return err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := unix.Dup3(int(null.Fd()), unix.Stdin, 0); err != nil {
		return err
	}
	if s.Image == "" {
		return s.become()
	}
	agent, err := os.Executable()
	if err != nil {
		return err
	}
	argv, err := s.Container(agent, Name, "--detach", "--sdnotify=conmon", "--log-driver=journald", "--log-opt=tag="+Name)
	if err != nil {
		return err
	}
	if err := unix.Dup3(int(null.Fd()), unix.Stdout, 0); err != nil { // podman prints the container's id.
		return err
	}
	return Spec{Command: argv, Source: Source{Dir: "/"}}.become()
}

func (s Spec) become() error {
	env := s.Environment(os.Environ())
	program, err := s.Program(env)
	if err != nil {
		return err
	}
	if err := os.Chdir(s.Dir); err != nil {
		return err
	}
	return command.CannotStart(s.Argv()[0], syscall.Exec(program, s.Argv(), env))
}

// Init is the first process of a container. As that, the application itself would
// be immune to a SIGTERM that it does not handle. Init returns the application's exit status.
func Init() (int, error) {
	file, err := os.Open(specInside)
	if err != nil {
		return 0, err
	}
	s, err := Read(file)
	if err := cmp.Or(err, file.Close()); err != nil {
		return 0, err
	}
	env := s.Environment(os.Environ())
	program, err := s.Program(env)
	if err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2)
	app, err := syscall.ForkExec(program, s.Argv(), &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}})
	if err != nil {
		return 0, command.CannotStart(s.Argv()[0], err)
	}
	var stopping atomic.Bool
	go func() {
		for received := range signals {
			target := app
			if received == unix.SIGTERM { // A shell that wraps the application would not pass it on.
				stopping.Store(true)
				target = -app
			}
			_ = unix.Kill(target, received.(syscall.Signal)) // It may have ended already.
		}
	}()
	return reap(app, &stopping), nil
}

// reap waits for the application and, once that has been asked to stop, for the rest of its group.
func reap(app int, stopping *atomic.Bool) (exit int) {
	for ended := false; !ended || stopping.Load() && unix.Kill(-app, 0) == nil; {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		if errors.Is(err, unix.ECHILD) {
			break
		}
		if pid != app {
			continue
		}
		if ended, exit = true, status.ExitStatus(); status.Signaled() {
			exit = 128 + int(status.Signal())
		}
	}
	return exit
}
