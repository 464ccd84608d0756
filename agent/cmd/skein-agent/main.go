// Command skein-agent runs on each machine of a Skein fleet. It reports
// readiness, applies configuration, and drains the machine before it is deleted.
package main

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/agent/internal/daemon"
	"github.com/skein-fleet/skein/agent/internal/overlay"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/service"
)

func main() { service.Main(newRoot()) }

func newRoot() *cobra.Command {
	root := &cobra.Command{Use: "skein-agent", Short: "Report, configure and drain one machine of a Skein fleet"}
	root.AddCommand(newRun(), newOverlay(), newForget(), newLaunch(), newInit(), newKeepRun())
	return root
}

// newForget is for the first boot of an instance that was made from a captured image.
func newForget() *cobra.Command {
	return &cobra.Command{
		Use:    "forget STATE-DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return daemon.Forget(cmd.Context(), daemon.Options{StateDir: args[0], Units: hasUnits(), Log: service.NewLogger(slog.LevelInfo)})
		},
	}
}

// newOverlay is how the agent starts itself for a dry run.
func newOverlay() *cobra.Command {
	return &cobra.Command{
		Use:                overlay.Subcommand + " SCRATCH PROGRAM...",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			status, err := overlay.Serve(cmd.Context(), args[0], args[1:])
			if err == nil {
				os.Exit(status)
			}
			return err
		},
	}
}

func newRun() *cobra.Command {
	var options daemon.Options
	var level slog.Level
	run := &cobra.Command{
		Use:   "run",
		Short: "Enrol this machine, then follow the cluster's orders",
		Long: "Enrol this machine with the token in the join file, then follow the cluster's orders until stopped.\n" +
			"With every server down, the agent changes nothing and keeps trying to reconnect.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Bind.IsUnspecified() {
				options.Bind = nil
			}
			if err := checkBind(options.Bind); err != nil {
				return err
			}
			// The live heap is about 1 MiB, so collecting early costs little and
			// leaves the memory to the workload.
			debug.SetGCPercent(50)
			options.Overlay = options.Confine == "" && system.HasSystemd()
			// Agents on loopback addresses share a computer, as in the sandbox, and would share its units.
			options.Units = options.Confine == "" && hasUnits() && !options.Bind.IsLoopback()
			options.Log = service.NewLogger(level)
			return daemon.Run(cmd.Context(), options)
		},
	}
	flags := run.Flags()
	flags.StringVar(&options.StateDir, "state-dir", "/var/lib/skein-agent", "`folder` for the agent's identity, progress and bundles")
	flags.StringVar(&options.JoinFile, "join-file", "/etc/skein/agent-join", "`file` with the join token; needed only to enrol")
	flags.IPVar(&options.Bind, "bind", nil, "this machine's `address`, for dialling, gossip, checks and waitConnections")
	flags.StringVar(&options.Confine, "confine", "", "for the sandbox: refuse Puppet, Ansible, setup, unit steps, images, and Secrets and mounts outside this `folder`")
	flags.TextVar(&level, "log-level", slog.LevelInfo, "`level` of the log: debug, info, warn or error")
	return run
}

func hasUnits() bool { return system.HasSystemd() && os.Geteuid() == 0 }

func checkBind(address net.IP) error {
	if address == nil {
		return nil
	}
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: address})
	if err != nil {
		return fmt.Errorf("--bind %s is not an address of this host: %w", address, err)
	}
	return socket.Close()
}
