package main

import (
	"errors"
	"fmt"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/sandbox/internal/control"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

const warning = `The commands in your manifests (readiness, drain, exec bundles) really run on
this computer, as you.`

func upCommand() *cobra.Command {
	var (
		opts                 rig.Options
		account              accountFlags
		rateLimits, unlikely bool
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start a sandbox and keep it running until Ctrl-C",
		Long:  "Start a sandbox and keep it running until Ctrl-C.\n\n" + warning,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Servers < 1 || opts.Servers > 7 {
				return errors.New("--servers must be from 1 to 7")
			}
			if rateLimits {
				opts.Linode.Limits = linodesim.LinodeLimits()
			}
			if unlikely {
				opts.Linode.Switches = linodesim.Flipped()
				opts.Linode.Kept.Flip()
			}
			furnish, err := account.parse(&opts.Linode)
			if err != nil {
				return err
			}
			return withRig(cmd.Context(), opts, func(r *rig.Rig) error {
				furnish(r.Linode)
				return stayUp(cmd, r, opts.Unconfined)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Dir, "dir", "", "keep data and logs in this new folder (default: a temporary one)")
	flags.IntVar(&opts.Servers, "servers", 3, "number of servers")
	flags.DurationVar(&opts.Heartbeat, "heartbeat", time.Second, "the servers' timing.heartbeat")
	flags.DurationVar(&opts.Inventory, "inventory", 2*time.Second, "the servers' timing.inventory")
	flags.DurationVar(&opts.Linode.BootTime, "boot-time", time.Second, "how long an instance takes to boot")
	flags.DurationVar(&opts.Linode.Latency, "latency", 0, "delay of every Linode call")
	flags.IntVar(&opts.Linode.MaxInstances, "max-instances", 200, "the account's limit, since each instance is a process here; 0 for none")
	flags.BoolVar(&rateLimits, "rate-limits", false, "enforce Linode's documented rate limits")
	flags.BoolVar(&unlikely, "flip-assumptions", false, "give the less likely answer wherever Linode's behaviour is unconfirmed")
	flags.BoolVar(&opts.Unconfined, "allow-host-changes", false,
		"let agents run Puppet, Ansible, setup and unit steps, and write secrets anywhere, on this computer")
	account.register(cmd, &opts.Linode)
	return cmd
}

func stayUp(cmd *cobra.Command, r *rig.Rig, unconfined bool) error {
	stop, err := control.Serve(r)
	if err != nil {
		return err
	}
	defer stop()

	limits := "Puppet, Ansible, setup, unit steps and secrets outside\nthe sandbox's folder are refused; --allow-host-changes permits them."
	if unconfined {
		limits = "So do Puppet, Ansible, setup and unit steps."
	}
	notes := cmd.ErrOrStderr()
	fmt.Fprintf(notes, "The sandbox is up, with data and logs in %s.\n%s %s\n\nIn another terminal:\n\n", r.Dir, warning, limits)
	fmt.Fprintf(cmd.OutOrStdout(), "export SKEIN_CONFIG=%s\n", shellescape.Quote(r.AdminConfig))
	fmt.Fprintln(notes, "\nThen run `skein ui` to watch it in a browser, or try `skein cluster status` or\n`skein-sandbox fault --help`. Ctrl-C ends it all.")
	<-cmd.Context().Done()
	return nil
}
