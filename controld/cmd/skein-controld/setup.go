package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/server/setup"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/pkg/client"
)

const startAdvice = "Start the server with `systemctl enable --now skein-controld`, or `skein-controld run`."

// adminConfigFlag has its default filled in by the time that the command runs.
func adminConfigFlag(cmd *cobra.Command) *string {
	out := cmd.Flags().String("admin-config", "", "write the admin's config to this `file` (default: where the skein command looks)")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if *out == "" {
			*out, err = client.DefaultPath()
		}
		return err
	}
	return out
}

func required(cmd *cobra.Command, name, usage string) *string {
	value := cmd.Flags().String(name, "", usage)
	cobra.CheckErr(cmd.MarkFlagRequired(name))
	return value
}

func initCommand(path *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Short: "Make a new cluster, with this server as its first", Args: cobra.NoArgs,
		Example: "  skein-controld init --advertise 203.0.113.10 --linode-token-file /etc/skein/linode-token",
	}
	first, adminConfig := firstConfigFlags(cmd, path), adminConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return first.with(func(cfg *config.Config) error {
			id, err := setup.Init(cfg, *adminConfig)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Made cluster %s. The admin's config is %s.\nKeep a copy of %s elsewhere: no backup can be restored without it.\n%s\n",
					id, *adminConfig, filepath.Join(cfg.DataDir, "cluster.key"), startAdvice)
			}
			return err
		})
	}
	return cmd
}

func joinCommand(path *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "join", Short: "Add this server to a running cluster", Args: cobra.NoArgs,
		Example: "  skein cluster token > token\n  skein-controld join --token-file token",
	}
	first, tokenFile := firstConfigFlags(cmd, path), required(cmd, "token-file", "the `file` that holds what 'skein cluster token' printed")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return first.with(func(cfg *config.Config) error {
			err := setup.Join(cmd.Context(), cfg, *tokenFile)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Joined as %s. It votes once it has caught up.\n%s\n", cfg.Name, startAdvice)
			}
			return err
		})
	}
	return cmd
}

func restoreCommand(path *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore", Short: "Rebuild a cluster from a snapshot; it starts frozen", Args: cobra.NoArgs,
		Example: "  skein-controld restore --snapshot skein.snap --key-file cluster.key --admin-config admin.yaml",
	}
	first, adminConfig := firstConfigFlags(cmd, path), adminConfigFlag(cmd)
	flags := addBackupFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return first.with(func(cfg *config.Config) error {
			file, err := flags.locate(cfg.Backups.S3)
			if err != nil {
				return err
			}
			contents, err := setup.Restore(cmd.Context(), cfg, file, *flags.keyFile, *adminConfig)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Restored %s from %s. The new admin's config is %s; earlier configs no longer work.\n%s\nIt starts frozen: check `skein cluster strays`, then run `skein cluster resume`.\n",
					reason.Count(len(state.Machines.List(contents.View)), "machine"), file, *adminConfig, startAdvice)
				printLacks(cmd.OutOrStdout(), contents)
				// The schedule is not copied, since a trial of a restore would then prune the real cluster's backups.
				if b := state.BackupOf(contents.View); b != nil && cfg.Backups.Target() == "" {
					fmt.Fprintf(cmd.OutOrStdout(), "The cluster took a backup every %s to %s. This server takes none until you add backups to %s.\n", b.Status.Every, b.Status.Target, *path)
				}
			}
			return err
		})
	}
	return cmd
}

func recoverCommand(path *string) *cobra.Command {
	return &cobra.Command{
		Use: "recover", Short: "Make this stopped server a cluster of one, after quorum is lost for good", Args: cobra.NoArgs,
		Example: "  systemctl stop skein-controld\n  skein-controld recover",
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(*path)
			if err != nil {
				return err
			}
			if err := setup.Recover(cmd.Context(), cfg); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is now the only server. The others are refused until they are wiped and joined again.\n%s\n", cfg.Name, startAdvice)
			return nil
		},
	}
}

func adminCommand(path *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "admin-config", Short: "Issue a new admin config through this running server", Args: cobra.NoArgs,
		Example: "  skein-controld admin-config --admin-config admin.yaml",
	}
	adminConfig := adminConfigFlag(cmd)
	user := cmd.Flags().String("user", setup.FirstAdmin, "the admin's `name`; their earlier config stops working")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Load(*path)
		if err != nil {
			return err
		}
		if err := setup.NewAdmin(cmd.Context(), cfg, *user, *adminConfig); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The new config of %s is %s.\n", *user, *adminConfig)
		return nil
	}
	return cmd
}
