package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/live"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) logs() *cobra.Command {
	var (
		options        client.LogOptions
		run            string
		agent, release bool
	)
	cmd := a.onObject(slices.Concat(machineKinds, jobKinds, rolloutKinds), "logs machine/NAME|job/NAME|KIND/NAME --release", `Show the output of an application, an agent, a job or a release command
For a machine it shows its application's last 200 lines. Without an application,
or with --agent, it shows recent configuration, readiness and drain output, and
with --unit, a unit's journal. All but the agent's own output needs an operator.
With --follow and -o json, each batch of a machine's lines is one line of JSON.`, `
  skein logs machine/web-x7k2p -f
  skein logs machine/web-x7k2p --unit nginx
  skein logs job/invoices
  skein logs deployment/web --release`, func(ctx context.Context, ref v1.Ref) error {
		switch ofMachine := ref.Kind == v1.KindMachine; {
		case ofMachine && (run != "" || release):
			return errors.New("--run and --release are for a job or a fleet; name one, or leave them out")
		case ofMachine:
			return a.machineLogs(ctx, ref, options, agent)
		case options.Unit != "" || agent:
			return errors.New("--unit and --agent are for a machine; name one, or leave them out")
		case ref.Kind != v1.KindJob && !release:
			return fmt.Errorf("name one of its machines, which `skein describe %s` lists, or add --release for its release command", ref)
		}
		return a.runLogs(ctx, ref, run, options.Follow)
	})
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on printing lines as they come")
	cmd.Flags().StringVarP(&options.Unit, "unit", "u", "", "read the journal of this systemd `unit`")
	cmd.Flags().BoolVar(&agent, "agent", false, "read the agent's own output, in place of the application's")
	cmd.Flags().BoolVar(&release, "release", false, "read the output of the fleet's release command")
	cmd.Flags().StringVar(&run, "run", "", "the `id` of a job's run, or the number of a release's revision; by default, the latest")
	return a.reading(cmd)
}

func (a *app) machineLogs(ctx context.Context, ref v1.Ref, options client.LogOptions, agent bool) error {
	if options.Unit == "" && !agent {
		m, err := client.For[*v1.Machine](a.client).Get(ctx, ref.Name)
		if err != nil {
			return err
		}
		options.App = m.Spec.App != nil
	}
	if options.Follow {
		return a.followLogs(ctx, ref.Name, options)
	}
	out, err := live.Logs(ctx, a.client, ref.Name, options)
	if err != nil {
		return err
	}
	return a.show(out, func() {
		switch {
		case out.Text != "":
			a.out.Printf("%s\n", strings.TrimRight(out.Text, "\n"))
		case options.Unit != "":
			a.log.Printf("The journal of %s has nothing from a unit named %s.\n", ref, options.Unit)
		case options.App:
			a.log.Printf("The application on %s has no output yet. See its agent's with --agent.\n", ref)
		default:
			a.log.Printf("The agent of %s has no output yet.\n", ref)
		}
	})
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
