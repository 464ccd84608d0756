// Command skein-controld is Skein's server.
package main

import (
	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/controld/internal/server"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/internal/service"
)

func main() { service.Main(newRoot()) }

func newRoot() *cobra.Command {
	root := &cobra.Command{Use: "skein-controld", Short: "Keep fleets of Linode instances at their declared size and revision"}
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
