package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/stdin"
	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// How long, from its start, exec waits to learn whether an open pipe is an idle one, as CI and ssh give.
const inputBeforeStart, inputBeforeExit = time.Second, 3 * time.Second

const inputAdvice = "send it with `skein ssh machine/NAME -- COMMAND`, or add </dev/null if it is not meant for the command"

// splitAtDash returns the arguments before and after --.
func splitAtDash(cmd *cobra.Command, args []string) (own, passed []string) {
	if at := cmd.ArgsLenAtDash(); at >= 0 {
		return args[:at], args[at:]
	}
	return args, nil
}

func (a *app) exec() *cobra.Command {
	var (
		cmd         *cobra.Command
		target      client.ExecTarget
		parallel    = count{value: v1.DefaultExecParallel}
		maxFailures count
		timeout     = duration{v1.Duration(v1.DefaultExecTimeout)}
	)
	cmd = newCommand("exec KIND/NAME | -l SELECTOR -- COMMAND…", `Run a command on machines, and group equal answers

It runs as root, with no shell and no input, at most once on each machine. It
drains nothing, and only --parallel limits it. Failures and rare answers
come first, and lines of stderr start with "!". Ctrl-C ends what is running.
It exits 1 unless every machine exited 0. It also exits 1 if it is given input,
or if a stream was cut at 32 KiB.`, `
  skein exec deployment/web -- uname -r
  skein exec -l role=db --parallel 1 --max-failures 1 -- sh -c 'df -h / | tail -1'`, cobra.ArbitraryArgs, func(ctx context.Context, args []string) (err error) {
		own, command := splitAtDash(cmd, args)
		switch {
		case len(command) == 0:
			return usageError(cmd, errors.New("the command is missing; write it after --, as in: skein exec deployment/web -- uptime"))
		case (len(own) > 0) == (target.Selector != ""):
			return usageError(cmd, errors.New("give either KIND/NAME or -l SELECTOR"))
		case parallel.value == 0 || timeout.Duration == 0:
			return usageError(cmd, errors.New("--parallel and --timeout must be above 0"))
		case len(own) > 0:
			if target.Object, err = fleetKinds.parseOne(own); err != nil {
				return err
			}
		}
		request := v1.ExecRequest{Command: command, Parallel: int(parallel.value), Timeout: timeout.Duration}
		if maxFailures.set {
			request.MaxFailures = new(int(maxFailures.value))
		}
		if err := a.connect(); err != nil {
			return err
		}
		input := stdin.Watch(a.stdin)
		if input.Given(ctx, inputBeforeStart) {
			return fmt.Errorf("exec cannot pass input to a command, so nothing was run; %s", inputAdvice)
		}
		if err = a.runExec(ctx, target, request); len(own) > 0 {
			err = a.withNearest(ctx, target.Object, err)
		}
		if err == nil && input.Given(ctx, inputBeforeExit) {
			return fmt.Errorf("exec cannot pass input to a command, and this one ran without the input that came later; %s", inputAdvice)
		}
		return err
	})
	cmd.ValidArgsFunction = a.completeObjects(fleetKinds)
	cmd.Flags().StringVarP(&target.Selector, "selector", "l", "", "select machines by `labels`, such as role=web")
	cmd.Flags().Var(&parallel, "parallel", "how many machines run it at once")
	cmd.Flags().Var(&maxFailures, "max-failures", "start no more once this many have failed; left out, all are started")
	cmd.Flags().Var(&timeout, "timeout", "end the command on a machine after this long")
	return a.reading(cmd)
}

func (a *app) runExec(ctx context.Context, target client.ExecTarget, request v1.ExecRequest) error {
	// In a pipe each change is a line, so a quick command prints none.
	progress, task, shownAt, every := a.log.Progress(), terminal.Task{Name: "exec"}, time.Now(), 2*time.Second
	if terminal.IsTerminal(a.stderr) {
		shownAt, every = time.Time{}, 100*time.Millisecond
	}
	running, failed := map[string]bool{}, 0
	results, err := a.client.Exec(ctx, target, request, func(e v1.ExecEvent) {
		task.Total += len(e.Machines)
		if e.Started != "" {
			running[e.Started] = true
		}
		if e.Result != nil {
			delete(running, e.Result.Machine)
			if task.Done++; !e.Result.Succeeded() {
				failed++
			}
		}
		if time.Since(shownAt) >= every {
			task.Summary = fmt.Sprintf("%d of %d done, %d running, %d failed", task.Done, task.Total, len(running), failed)
			progress.Show(task)
			shownAt = time.Now()
		}
	})
	if progress.Clear(); err != nil {
		return err
	}
	if err := a.show(items(results), func() { view.Exec(a.out, results, a.wide()) }); err != nil {
		return err
	}
	return execFailure(results)
}

// execFailure is nil only if every machine exited 0, and all that they printed was shown.
func execFailure(results []v1.ExecResult) error {
	failed := each.Count(results, func(r v1.ExecResult) bool { return !r.Succeeded() })
	cut := each.Count(results, func(r v1.ExecResult) bool { return r.Truncated })
	var problems []string
	if failed > 0 {
		problems = append(problems, fmt.Sprintf("%d of %s did not exit 0", failed, view.Count(len(results), "machine")))
	}
	if cut > 0 {
		problems = append(problems, fmt.Sprintf("the output of %s was cut at 32 KiB, so it is incomplete; "+
			"write it to a file on the machine, or get all of it with `skein ssh machine/NAME -- COMMAND`", view.Count(cut, "machine")))
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(problems, ", and "))
}
