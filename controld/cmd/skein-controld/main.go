// Command skein-controld is Skein's server.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/controld/internal/server"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/internal/service"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := newRoot().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "skein-controld:", text.Line(err.Error(), 4000))
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use: "skein-controld", Short: "Keep fleets of Linode instances at their declared size and revision",
		Version: version.String(), SilenceUsage: true, SilenceErrors: true,
	}
	path := root.PersistentFlags().String("config", config.DefaultPath, "the server's config `file`")
	root.AddCommand(initCommand(path), joinCommand(path), runCommand(path), restoreCommand(path), verifyCommand(path), recoverCommand(path), adminCommand(path))
	return root
}

func runCommand(path *string) *cobra.Command {
	return &cobra.Command{
		Use: "run", Short: "Run the server until SIGTERM", Args: cobra.NoArgs,
		Example: "  skein-controld run --config /etc/skein/controld.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(*path)
			if err != nil {
				return err
			}
			return server.Run(cmd.Context(), cfg, service.NewLogger(cfg.LogLevel))
		},
	}
}
