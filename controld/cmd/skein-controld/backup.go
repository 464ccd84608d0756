package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/server/setup"
	"github.com/skein-fleet/skein/controld/internal/store/backup"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// backupFlags name a backup and its key.
type backupFlags struct {
	cmd              *cobra.Command
	address, keyFile *string
	s3               config.S3
}

func addBackupFlags(cmd *cobra.Command) *backupFlags {
	f := &backupFlags{cmd: cmd}
	f.address = required(cmd, "snapshot", "the backup's `file`, or s3://BUCKET/KEY; a folder or a prefix means the newest in it")
	f.keyFile = required(cmd, "key-file", "a copy of a server's cluster.key `file`")
	cmd.Flags().StringVar(&f.s3.Endpoint, "s3-endpoint", "", "the `host` of the bucket (default: backups.s3.endpoint)")
	cmd.Flags().StringVar(&f.s3.CredentialsFile, "s3-credentials-file", "", "the `file` with the bucket's access key (default: backups.s3.credentialsFile)")
	cmd.Flags().StringVar(&f.s3.Region, "s3-region", "", "the `region` to sign for (default: backups.s3.region, or auto)")
	return f
}

func (f *backupFlags) locate(configured config.S3) (backup.File, error) {
	return backup.Locate(f.cmd.Context(), *f.address, config.S3{
		Endpoint: cmp.Or(f.s3.Endpoint, configured.Endpoint), CredentialsFile: cmp.Or(f.s3.CredentialsFile, configured.CredentialsFile), Region: cmp.Or(f.s3.Region, configured.Region),
	})
}

func verifyCommand(path *string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify", Short: "Check that a backup is whole and that a key opens it, and write nothing", Args: cobra.NoArgs,
		Example: "  skein-controld verify --snapshot /var/backups/skein --key-file cluster.key",
	}
	flags := addBackupFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg := &config.Config{}
		if _, err := os.Stat(*path); !errors.Is(err, fs.ErrNotExist) { // It also runs where there is no server.
			if cfg, err = config.Load(*path); err != nil {
				return err
			}
		}
		file, err := flags.locate(cfg.Backups.S3)
		if err != nil {
			return err
		}
		key, store, err := setup.Verify(cmd.Context(), file, *flags.keyFile)
		if err != nil {
			return err
		}
		view, verdict := store.View(), "whole"
		contents := backup.ContentsOf(view, nil)
		if len(contents.Lacking) > 0 {
			verdict = "undamaged"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is %s, and key %s opens it.\nIt holds cluster %s: %s, %s, %s and %s.\n", file, verdict, key.ID(), state.ClusterOf(view).ID,
			reason.Count(len(state.Fleets(view)), "fleet"), reason.Count(len(state.Machines.List(view)), "machine"),
			reason.Count(len(state.Secrets.List(view)), "Secret"), reason.Count(len(state.Blobs.List(view)), "bundle"))
		printLacks(cmd.OutOrStdout(), contents)
		return nil
	}
	return cmd
}

func printLacks(w io.Writer, contents backup.Contents) {
	for _, bundle := range contents.Lacks() {
		fmt.Fprintf(w, "The backup lacks %s.\n", bundle)
	}
	if len(contents.Lacking) > 0 {
		fmt.Fprintln(w, "After a restore, no machine can fetch that code until you upload it again, with `skein apply` or `skein dry-run --path`.")
	}
}
