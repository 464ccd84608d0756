package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/spool"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// Work is one command, and what it runs in.
type Work struct {
	Spec launch.Spec `json:"spec"`
	// AsApp runs it as the application is run. Otherwise it runs as the agent's other commands do.
	AsApp   bool          `json:"asApp,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

// NotStarted is the result of a run whose command could not be started.
func NotStarted(why error) agentproto.RunReport {
	return agentproto.RunReport{Outcome: host.RunFailed, Message: "it was not started: " + why.Error(), Ended: time.Now()}
}

// Unknown is the result of a run of which nothing more can be learnt.
func Unknown(why string) agentproto.RunReport {
	return agentproto.RunReport{Outcome: host.RunUnknown, Message: why, Ended: time.Now()}
}

// Close gives a run its result without starting it, and keeps it from ever being started.
func (b *Book) Close(commands command.Runner, record Record, result agentproto.RunReport) agentproto.RunReport {
	_ = b.add(record) // The agent remembers the result too.
	return b.finish(commands, record, result)
}

// Run records a run, starts it, and returns its result. If ctx ends first, that means nothing.
func (b *Book) Run(ctx context.Context, commands command.Runner, record Record, work Work) agentproto.RunReport {
	if err := b.add(record); errors.Is(err, fs.ErrExist) {
		return b.Await(ctx, commands, record)
	} else if err != nil {
		return b.finish(commands, record, NotStarted(fmt.Errorf("the agent cannot record it: %w", err)))
	}
	f := b.folder(record.ID)
	if b.site.Agent == "" {
		run, err := work.Spec.Child()
		if err != nil {
			return b.finish(commands, record, NotStarted(err))
		}
		if result, known := keep(ctx, commands, run, work.Timeout, f.output()); known {
			return b.finish(commands, record, result)
		}
		return agentproto.RunReport{}
	}
	// A start that seems to have failed may not have, so its result is looked for all the same.
	if err := b.startUnit(ctx, commands, f, work); err != nil {
		return b.await(ctx, commands, record, "systemd may not have started it: "+err.Error())
	}
	return b.await(ctx, commands, record, "its unit was stopped before it ended")
}

// Await returns the result of a run that has been recorded, once no process of it is left.
func (b *Book) Await(ctx context.Context, commands command.Runner, record Record) agentproto.RunReport {
	why := "the machine restarted, or its unit was stopped, before it ended"
	if b.site.Agent == "" {
		why = "the agent restarted before it ended"
	}
	return b.await(ctx, commands, record, why)
}

func (b *Book) await(ctx context.Context, commands command.Runner, record Record, ifUnknown string) (result agentproto.RunReport) {
	f := b.folder(record.ID)
	if b.site.Agent != "" {
		f.awaitUnit(ctx)
	}
	if ctx.Err() != nil {
		return result
	}
	if !read(f.result(), &result) {
		if b.site.Agent != "" && record.Digest != "" {
			launch.RemoveContainer(ctx, f.unit())
		}
		return b.finish(commands, record, Unknown(ifUnknown))
	}
	return b.report(commands, record, result)
}

func (b *Book) finish(commands command.Runner, record Record, result agentproto.RunReport) agentproto.RunReport {
	result.Message = commands.Log.Clean(result.Message)
	_ = write(b.folder(record.ID).result(), result) // Failing that, a later agent says Unknown.
	return b.report(commands, record, result)
}

func (b *Book) report(commands command.Runner, record Record, result agentproto.RunReport) agentproto.RunReport {
	result.ID, result.Of, result.Ended = record.ID, record.Of, result.Ended.UTC()
	result.Message = text.Line(commands.Log.Clean(result.Message), maxMessage)
	result.Tail = b.folder(record.ID).output().Tail(agentproto.MaxRunTail)
	return result
}

const (
	maxMessage = 540
	// stopGrace is how long a command that has timed out has to obey SIGTERM.
	stopGrace = 5 * time.Second
)

// keep runs a command and keeps its output. Its result is not known if ctx ends first.
func keep(ctx context.Context, commands command.Runner, run command.Command, timeout time.Duration, output spool.Folder) (result agentproto.RunReport, known bool) {
	limited, cancel := command.WithTimeout(ctx, timeout)
	defer cancel()
	kept := spool.Writer{Folder: output, Head: 4, Tail: 4}
	defer kept.Close()
	run.Stdout = func(line string) { kept.Line(commands.Log.Clean(line)) }
	run.Stderr, run.Grace = run.Stdout, stopGrace
	err := commands.Run(limited, run)
	result = agentproto.RunReport{Outcome: host.RunFailed, Ended: time.Now()}
	switch status := command.Status(err); {
	case status == 0:
		result.Outcome, result.ExitCode = host.RunSucceeded, &status
	case status > 0:
		result.ExitCode = &status
	default:
		result.Message = err.Error()
	}
	return result, result.ExitCode != nil || ctx.Err() == nil
}
