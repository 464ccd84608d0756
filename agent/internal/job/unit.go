package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/backoff"
)

// KeepCommand is the subcommand of skein-agent that calls Keep.
const KeepCommand = "keep-run"

// handover is what the agent tells the process that keeps a run.
type handover struct {
	Work
	Folder folder `json:"folder"`
	// Hidden are the Secrets to mask, as bytes since they need not be text.
	Hidden [][]byte `json:"hidden,omitempty"`
}

// startUnit gives a run a unit of its own, in which it outlives the agent.
func (b *Book) startUnit(ctx context.Context, commands command.Runner, f folder, work Work) error {
	given := handover{Work: work, Folder: f}
	for _, secret := range commands.Log.Hidden() {
		given.Hidden = append(given.Hidden, []byte(secret))
	}
	data, _ := json.Marshal(given) // Its fields always marshal.
	if err := os.WriteFile(f.input(), data, 0o600); err != nil {
		return err
	}
	// Only the keeper gets SIGTERM, so that at a shutdown it does not take the command's end for a result.
	settings := []string{
		"Type=exec", "StandardInput=file:" + f.input(), "StandardOutput=journal", "KillMode=mixed", "OOMPolicy=continue",
		fmt.Sprintf("RuntimeMaxSec=%d", int((work.Timeout + time.Minute).Seconds())),
	}
	if work.AsApp {
		settings = append(settings, work.Spec.Settings(f.unit())...)
	}
	if work.Spec.Image != "" {
		settings = append(settings, "ExecStopPost=-"+strings.Join(launch.Removal(f.unit()), " "))
	} else if work.AsApp { // The keeper stays root, so that the command cannot reach the run's folder.
		settings = append(settings, "ReadWritePaths="+strconv.Quote(string(f)), "CapabilityBoundingSet=CAP_SETUID CAP_SETGID CAP_KILL CAP_DAC_OVERRIDE")
	}
	argv := []string{"systemd-run", "--quiet", "--collect", "--unit=" + f.unit(), "--description=Skein run"}
	for _, setting := range settings {
		argv = append(argv, "--property="+setting)
	}
	// An agent that is ending still sees the start through, since the run is recorded.
	ctx, cancel := command.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return commands.Run(ctx, command.Command{Argv: append(argv, b.site.Agent, KeepCommand), Probe: true})
}

// input holds the handover for as long as systemd may open it. It is not on the disk.
func (f folder) input() string { return filepath.Join("/run", f.unit()+".json") }

func (f folder) awaitUnit(ctx context.Context) {
	for tries := 0; backoff.Sleep(ctx, backoff.Delay(tries, 5*time.Millisecond, time.Second)); tries++ {
		now, err := system.LookAt(ctx, f.unit()+".service")
		if err == nil && now.Ended() {
			_ = os.Remove(f.input()) // A reboot has removed it already.
			return
		}
		if now.PID != 0 {
			system.AwaitExit(ctx, now.PID)
		}
	}
}

// Keep is the main process of a run's unit. It runs the command, keeps its output and writes its result.
func Keep(ctx context.Context) error {
	var given handover
	if json.NewDecoder(os.Stdin).Decode(&given) != nil {
		return errors.New("only the agent starts this command")
	}
	commands := command.Runner{Log: &output.Log{}}
	for _, secret := range given.Hidden {
		commands.Log.HideValues(string(secret))
	}
	run, err := given.command()
	if err != nil {
		return write(given.Folder.result(), NotStarted(err))
	}
	run.Probe = true // systemd ends what is left of it, and the next agent must not.
	if result, known := keep(ctx, commands, run, given.Timeout, given.Folder.output()); known {
		return write(given.Folder.result(), result)
	}
	return nil
}

func (h handover) command() (run command.Command, err error) {
	if h.Spec.Image == "" {
		if run, err = h.Spec.Child(); err == nil && h.AsApp {
			run.User, err = launch.Account()
		}
		return run, err
	}
	agent, err := os.Executable()
	if err == nil {
		run.Dir = "/"
		run.Argv, err = h.Spec.Container(agent, h.Folder.unit(), "--log-driver=none", "--sdnotify=ignore")
	}
	return run, err
}
