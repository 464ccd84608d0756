// Command skein-sandbox runs Skein against a simulated Linode, at no cost.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/version"
	"github.com/skein-fleet/skein/sandbox/internal/control"
)

func main() {
	// SIGPIPE is caught so that `demo | head` still cleans up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "skein-sandbox:", text.Clean(err.Error()))
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "skein-sandbox",
		Short:         "Run real Skein servers and agents against a simulated Linode",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(upCommand(), demoCommand(), faultCommand(), withDirFlag(actionCommand(control.Load)), withDirFlag(actionCommand(control.Ledger)))
	return root
}
