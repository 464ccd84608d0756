// Package command defines the skein command: its arguments, its help and its exit codes.
//
// Results go to stdout; progress, questions and warnings go to stderr. It
// reaches the cluster only through pkg/client.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/version"
	"github.com/skein-fleet/skein/pkg/client"
)

// exitStatus ends the command with an exit code, and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// errPending says that changes are pending.
const errPending = exitStatus(2)

// Main runs the command with the process's arguments and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second Ctrl-C ends the process at once.
	context.AfterFunc(ctx, stop)
	return newApp(os.Stdin, os.Stdout, os.Stderr).run(ctx, os.Args[1:])
}

// Root returns the tree of commands, for generating manuals and completions.
func Root() *cobra.Command { return newApp(nil, io.Discard, io.Discard).root() }

func (a *app) run(ctx context.Context, args []string) int {
	root := a.root()
	root.SetArgs(append([]string{}, args...))
	cmd, err := root.ExecuteContextC(ctx)
	if old, ok := errors.AsType[*client.TooOldError](err); ok {
		err = nameTooNew(cmd, *old)
	}
	if a.client != nil {
		a.client.Close()
	}
	if a.out.Err() != nil {
		err = fmt.Errorf("write the output: %w", a.out.Err())
	}
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.report(err)
	return 1
}

// nameTooNew names the command, or its flag, that needs newer servers.
func nameTooNew(cmd *cobra.Command, old client.TooOldError) error {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if strings.EqualFold(strings.ReplaceAll(f.Name, "-", ""), old.Option) {
			old.What = "--" + f.Name
		}
	})
	if old.What == "" {
		old.What = "`" + strings.Join(append([]string{cmd.CommandPath()}, cmd.Flags().Args()...), " ") + "`"
	}
	return &old
}

func (a *app) root() *cobra.Command {
	root := group("skein", "Keep fleets of Linode instances at their declared size and revision", `
  skein plan -f web.yaml
  skein apply -f web.yaml --wait
  skein status`)
	root.Long = root.Short + `.

The config file is $SKEIN_CONFIG, or else ~/.config/skein/config. Name an
object as KIND/NAME or KIND NAME, with the kind's singular, plural or short
name: pool, deployment (md), set (ms), machine (m), class, bundle, secret, job, run.

Exit code 0 is success and 1 is failure. With changes pending, dry-run and
plan --detailed-exitcode exit 2.`
	root.Version = version.String()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(flagError)
	root.PersistentFlags().StringVar(&a.configPath, "config", "", "config `file`, in place of $SKEIN_CONFIG")
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Declare", a.validate(), a.plan(), a.apply(), a.scale(), a.autoscale(), a.delete(), a.create(), a.edit(), a.label(), a.annotate())
	section("Inspect", a.status(), a.ui(), a.get(), a.describe(), a.explain(), a.waitFor(), a.events(), a.logs(), a.inventory(), a.doctor())
	section("Roll out", a.rollout(), a.job(), a.dryRun(), a.action(convergeAction))
	section("Maintain machines", a.exec(), a.ssh(), a.reboot(), a.agents(), a.action(replaceAction), a.action(standbyAction), a.action(activateAction), a.protect(true), a.protect(false), a.adopt(), a.action(releaseAction))
	section("Administer", a.cluster(), a.user(), a.whoAmI(), a.audit(), a.notifier())
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Example = "  source <(skein completion bash)"
			for _, shell := range cmd.Commands() {
				shell.Example = fmt.Sprintf("  skein completion %s > skein.%[1]s", shell.Name())
			}
		}
	}
	return root
}

// newCommand takes its help as one text: the first line is the summary.
func newCommand(use, help, example string, args cobra.PositionalArgs, run func(ctx context.Context, args []string) error) *cobra.Command {
	short, rest, _ := strings.Cut(help, "\n")
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Long:              strings.TrimSpace(short + ".\n" + rest),
		Example:           strings.TrimPrefix(example, "\n"),
		Args:              args,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

// group holds commands. Left to itself, cobra answers a misspelt one with help and exit code 0.
func group(use, help, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := newCommand(use, help, example, cobra.ArbitraryArgs, nil)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return unknownCommand(cmd, args[0])
	}
	cmd.AddCommand(commands...)
	return cmd
}

func unknownCommand(parent *cobra.Command, name string) error {
	names := each.Map(parent.Commands(), (*cobra.Command).Name)
	return usageError(parent, fmt.Errorf("unknown command %q%s", name, text.Suggest(name, names)))
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
			return unknownCommand(cmd, args[0])
		}
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		if unknown.GetSpecifiedShortnames() == "" {
			err = fmt.Errorf("%w%s", err, text.Suggest("--"+unknown.GetSpecifiedName(), names))
		}
	}
	return usageError(cmd, err)
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee: %s --help", err, cmd.CommandPath())
}

// between accepts low to high arguments, and shows an example otherwise.
func between(low, high int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		example, _, _ := strings.Cut(strings.TrimSpace(cmd.Example), "\n")
		switch {
		case len(args) < low:
			return fmt.Errorf("an argument is missing\nUsage: %s\nFor example: %s", cmd.UseLine(), example)
		case len(args) > high:
			return fmt.Errorf("unexpected argument %q\nUsage: %s", args[high], cmd.UseLine())
		}
		return nil
	}
}

const many = 1 << 20
