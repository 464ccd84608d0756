package command

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/live"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) logs() *cobra.Command {
	var options client.LogOptions
	cmd := a.onObject(machineKinds, "logs machine/NAME", `Show a machine's recent configuration, readiness and drain output

With --unit it shows the last 200 lines of a unit's journal instead, which needs
an operator. With --follow and -o json, each batch of lines is one line of JSON.`, `
  skein logs machine/web-x7k2p
  skein logs machine/web-x7k2p -f --unit nginx`, func(ctx context.Context, ref v1.Ref) error {
		if options.Follow {
			return a.followLogs(ctx, ref.Name, options)
		}
		out, err := live.Logs(ctx, a.client, ref.Name, options.Unit)
		if err != nil {
			return err
		}
		return a.show(out, func() {
			switch {
			case out.Text != "":
				a.out.Printf("%s\n", strings.TrimRight(out.Text, "\n"))
			case options.Unit != "":
				a.log.Printf("The journal of %s has nothing from a unit named %s.\n", ref, options.Unit)
			default:
				a.log.Printf("The agent of %s has no output yet.\n", ref)
			}
		})
	})
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on printing lines as they come")
	cmd.Flags().StringVarP(&options.Unit, "unit", "u", "", "read the journal of this systemd `unit`")
	return a.reading(cmd)
}

func (a *app) followLogs(ctx context.Context, machine string, options client.LogOptions) error {
	if a.output.value == "yaml" {
		return errors.New("--follow prints text, or lines of JSON with -o json")
	}
	err := a.client.StreamLogs(ctx, machine, options, func(lines string) bool {
		if a.encoded() {
			line, _ := json.Marshal(v1.Output{Machine: machine, Text: lines}) // Strings always encode.
			a.out.Data(append(line, '\n'))
		} else {
			a.out.Printf("%s", lines)
		}
		return a.out.Err() == nil
	})
	if errors.Is(err, context.Canceled) { // Ctrl-C is how it is meant to end.
		return nil
	}
	return err
}
