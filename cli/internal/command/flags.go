package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// choice is a flag with a few allowed values.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s%s", strings.Join(c.allowed, ", "), text.Suggest(value, c.allowed))
	}
	c.value = value
	return nil
}

func (c *choice) addTo(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Var(c, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.allowed, cobra.ShellCompDirectiveNoFileComp))
}

// duration is a flag that reads, and explains itself, like a duration in a manifest.
type duration struct{ v1.Duration }

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if d.Duration == 0 {
		return ""
	}
	return d.Duration.String()
}

func (d *duration) Set(value string) error {
	if err := d.UnmarshalJSON([]byte(value)); err != nil {
		return err
	}
	if d.Duration < 0 {
		return errors.New("must not be negative")
	}
	return nil
}

// count is a flag for a number that is not negative. It is always decimal, so 010 is ten.
type count struct {
	value int32
	set   bool
}

func (c *count) Type() string   { return "N" }
func (c *count) String() string { return strconv.Itoa(int(c.value)) }

func (c *count) Set(value string) error {
	n, err := strconv.ParseUint(value, 10, 31) // It refuses a sign, which could be meant as a change.
	if err != nil {
		return errors.New("must be a whole number, 0 or more, with no sign: give the total that you want")
	}
	c.value, c.set = int32(n), true
	return nil
}

// asking adds --yes.
func (a *app) asking(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask, even on a terminal")
	return cmd
}

// timed adds --timeout.
func (a *app) timed(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(&a.timeout, "timeout", "stop waiting and exit 1 after this long, such as 10m; the work goes on")
	return cmd
}

// waiting adds --wait and --timeout.
func (a *app) waiting(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.wait, "wait", false, "show progress and return when the change is complete")
	cmd.PreRun = func(*cobra.Command, []string) {
		if a.wait = a.wait || a.until.value != ""; a.timeout.Duration > 0 && !a.wait {
			a.warn("--timeout does nothing without --wait")
		}
	}
	return a.timed(cmd)
}

func (a *app) wide() bool { return a.output.value == "wide" }

// encoded reports whether the output is for a program.
func (a *app) encoded() bool {
	return slices.Contains([]string{"json", "yaml", "name", "jsonpath"}, a.output.value)
}

// show prints value as JSON or YAML if asked to, and otherwise calls draw.
func (a *app) show(value any, draw func()) error {
	if !a.encoded() {
		draw()
		return nil
	}
	return a.encode(value)
}

func (a *app) encode(value any) error {
	var data []byte
	var err error
	switch a.output.value {
	case "yaml":
		data, err = terminal.YAML(value)
	case "name":
		data = names(value)
	case "jsonpath":
		data, err = evaluate(a.output.path, value)
	default:
		data, err = json.MarshalIndent(value, "", "  ")
		data = append(data, '\n')
	}
	if err == nil {
		a.out.Data(data)
	}
	return err
}

// items wraps a list, which is never null.
func items[T any](list []T) v1.Items[T] { return v1.Items[T]{Items: append([]T{}, list...)} }
