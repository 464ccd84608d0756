package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/sandbox/internal/control"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

const faultHelp = `Make the running sandbox misbehave.

KIND is a fault of the Linode API. It lasts until "fault clear", or for --count calls.

  lying           creates succeed but report failure, in one way after another
  late            a create's connection drops, and the instance appears after --delay
  no-capacity     creates are refused because the plan is sold out
  account-limit   creates are refused because the account is full
  zero-id         creates answer 200 with id 0
  slow-delete     deleted instances linger for --delay
  no-effect       deletes, or the writes that --op names, answer 200 and do nothing
  slow            calls succeed after --delay
  hang, drop      calls get no answer, or a closed connection
  busy (400), unauthorized (401), try-again (408), throttled (429),
  server-error (500), bad-gateway (502), outage (503)

INSTANCE is a machine's name, an instance's label, or its id.`

func faultCommand() *cobra.Command {
	var (
		fault     linodesim.Fault
		op, ratio string
	)
	cmd := &cobra.Command{
		Use:   "fault KIND",
		Short: "Make the running sandbox misbehave",
		Long:  faultHelp,
		Example: `  skein-sandbox fault lying --ratio 3/4
  skein-sandbox fault no-capacity --region us-ord
  skein-sandbox fault bad-gateway --op list --page 2
  skein-sandbox fault kill-server leader`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one fault or command: see `skein-sandbox fault --help`")
			}
			fault.Kind, fault.Op = linodesim.Kind(args[0]), linodesim.Op(op)
			if ratio != "" {
				if _, err := fmt.Sscanf(ratio+"\n", "%d/%d\n", &fault.Hit, &fault.OutOf); err != nil {
					return fmt.Errorf("--ratio %q: write it like 3/4", ratio)
				}
			}
			if err := fault.Validate(); err != nil {
				return fmt.Errorf("%w; see `skein-sandbox fault --help`", err)
			}
			return send(cmd, control.Request{Fault: &fault})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&op, "op", "", fmt.Sprintf("strike only this operation: %v", linodesim.Ops()))
	flags.StringVar(&fault.Region, "region", "", "strike only instances in this region")
	flags.StringVar(&fault.Type, "type", "", "strike only creates of this plan, such as g6-standard-1")
	flags.IntVar(&fault.Page, "page", 0, "strike only this page of a listing")
	flags.IntVar(&fault.Count, "count", 0, "end after this many calls")
	flags.StringVar(&ratio, "ratio", "", "strike only some calls, such as 3/4")
	flags.DurationVar(&fault.Delay, "delay", 0, "for late, slow, slow-delete and throttled")
	flags.BoolVar(&fault.Lie, "lie", false, "let the call take effect before it fails")
	for _, action := range control.Actions() {
		cmd.AddCommand(actionCommand(action))
	}
	return withDirFlag(cmd)
}

func actionCommand(action control.Action) *cobra.Command {
	return &cobra.Command{
		Use:   strings.TrimSpace(action.Name + " " + action.Target),
		Short: action.Help,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != len(strings.Fields(action.Target)) {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			return send(cmd, control.Request{Action: action.Name, Target: strings.Join(args, "")})
		},
	}
}

// withDirFlag is for a command that acts on a running sandbox.
func withDirFlag(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().String("dir", "", "the sandbox's folder (default: the one that holds $SKEIN_CONFIG)")
	return cmd
}

func send(cmd *cobra.Command, request control.Request) error {
	dir := cmd.Flag("dir").Value.String()
	if dir == "" {
		config := os.Getenv("SKEIN_CONFIG")
		if config == "" {
			return errors.New("cannot tell which sandbox is meant: run the export line that `skein-sandbox up` printed, or give --dir")
		}
		dir = filepath.Dir(config)
	}
	report, err := control.Send(cmd.Context(), dir, request)
	if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), report)
	}
	return err
}
