package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/manifest"
	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// app is one run of the command. Flags that several commands share live here.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	out, log       *terminal.Printer

	configPath string
	output     output
	until      choice
	yes        bool
	dry        bool
	wait       bool
	timeout    duration
	options    v1.ActionRequest
	// deadline is when the timeout ends, counted from the first wait.
	deadline time.Time

	client *client.Client

	mu     sync.Mutex
	warned map[string]bool
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{
		stdin: stdin, stdout: stdout, stderr: stderr,
		out: terminal.New(stdout), log: terminal.New(stderr),
		until:  choice{allowed: []string{"canary", "ready"}},
		warned: map[string]bool{},
	}
}

// connect loads the config file. It sends nothing.
func (a *app) connect() error {
	if a.client != nil {
		return nil
	}
	c, err := client.Load(a.configPath)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w\nSet SKEIN_CONFIG to the file from `skein-controld init` or `skein user add`, or try Skein at no cost with `skein-sandbox up`", err)
	}
	if err != nil {
		return err
	}
	c.OnWarning = a.warn
	a.client = c
	return nil
}

type runner = func(ctx context.Context, args []string) error

// online wraps a command that needs the cluster.
func (a *app) online(run runner) runner {
	return func(ctx context.Context, args []string) error {
		if err := a.connect(); err != nil {
			return err
		}
		return run(ctx, args)
	}
}

// warn prints each warning once, though both the command and the server may raise it.
func (a *app) warn(message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.warned[message] {
		a.warned[message] = true
		a.log.Printf("%s %s\n", a.log.Style(terminal.Caution, "warning:"), message)
	}
}

func (a *app) report(err error) {
	label := a.log.Style(terminal.Bad, "error:")
	problems, isProblems := errors.AsType[manifest.Problems](err)
	switch {
	case isProblems:
		a.log.Printf("%s\n%s %s; nothing was changed\n", problems, label, view.Count(len(problems), "mistake"))
	case errors.Is(err, context.Canceled):
		a.log.Printf("%s interrupted; a change that was already sent may still take effect\n", label)
	case apierrors.IsUnauthorized(err):
		a.log.Printf("%s %s\nThe config file's token is expired, revoked, or from before a restore. An admin can issue another with `skein user add`.\n", label, err)
	default:
		a.log.Paragraph("", "", terminal.Sprintf("%s %s", label, err))
	}
}

// interactive reports whether there is someone to ask.
func (a *app) interactive() bool {
	return !a.yes && terminal.IsTerminal(a.stdin) && terminal.IsTerminal(a.stderr)
}

// confirm asks before a destructive change, on a terminal only.
func (a *app) confirm(ctx context.Context, format string, args ...any) error {
	if !a.interactive() {
		return nil
	}
	a.log.Printf("%s [y/N] ", terminal.Sprintf(format, args...))
	answer, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	if err != nil {
		a.log.Printf("\n")
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); err != nil || answer != "y" && answer != "yes" {
		return errors.New("cancelled; nothing was changed")
	}
	return nil
}

// interruptible lets Ctrl-C end a read of stdin, which no context reaches.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
