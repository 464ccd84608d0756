package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) cluster() *cobra.Command {
	return group("cluster", "Manage the servers, keys, backups and strays", `
  skein cluster status
  skein cluster snapshot backup.snap`,
		a.clusterStatus(), a.clusterToken(), a.clusterRemove(), a.clusterTransfer(), a.clusterSnapshot(), a.clusterStrays(),
		a.rotateKey(), a.rotateCA(), a.clusterCA(),
		a.previewing(a.operation(client.Freeze, "Stop all Linode writes and agent orders\n\nMachines keep running. Manifests can still be applied, and take effect after\nskein cluster resume.")),
		a.previewing(a.operation(client.Resume, "End a freeze\n\nAfter a restore, look at skein cluster strays first.")),
		a.operation(client.RotateGossipKey, "Change the key that encrypts gossip, with no interruption"))
}

func (a *app) operate(ctx context.Context, op client.Operation, request v1.ClusterRequest) error {
	var result v1.ClusterResult
	err := a.send(ctx, "", func(ctx context.Context) (err error) {
		result, err = a.client.Operate(ctx, op, request)
		return err
	})
	if err == nil {
		a.out.Printf("%s\n", result.Message)
	}
	return err
}

func (a *app) operation(op client.Operation, help string) *cobra.Command {
	return newCommand(string(op), help, "  skein cluster "+string(op), between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		return a.operate(ctx, op, v1.ClusterRequest{})
	}))
}

func (a *app) clusterStatus() *cobra.Command {
	return a.reading(newCommand("status", "Show each server's health, lag and version\n\nIt works without quorum.", `
  skein cluster status
  skein cluster status -o json`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		status, err := a.client.Cluster(ctx)
		if err != nil {
			return err
		}
		return a.show(status, func() { view.Cluster(a.out, status, a.wide()) })
	})))
}

func (a *app) clusterToken() *cobra.Command {
	var ttl duration
	cmd := newCommand("token", "Print a single-use token for skein-controld join", `
  skein cluster token > token`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		result, err := a.client.Operate(ctx, client.NewJoinToken, v1.ClusterRequest{TTL: ttl.Duration})
		if err != nil {
			return err
		}
		a.out.Printf("%s\n", result.Token)
		a.log.Printf("%s\n", result.Message)
		return nil
	}))
	cmd.Flags().Var(&ttl, "ttl", "how long the token lasts (default 1h)")
	return cmd
}

func (a *app) serverNames(ctx context.Context) []string {
	status, _ := a.client.Cluster(ctx)
	return each.Map(status.Servers, func(s v1.ServerStatus) string { return s.Name })
}

func (a *app) clusterRemove() *cobra.Command {
	cmd := newCommand("remove SERVER", "Remove a server from the cluster for good\n\nIt is refused if the remaining servers would have no quorum.", `
  skein cluster remove ctl-3`, between(1, 1), a.online(func(ctx context.Context, args []string) error {
		if err := a.confirm(ctx, "Server %s can return only by joining afresh. Remove it?", args[0]); err != nil {
			return err
		}
		return withNearestOf(ctx, args[0], a.serverNames, a.operate(ctx, client.RemoveServer, v1.ClusterRequest{Server: args[0]}))
	}))
	cmd.ValidArgsFunction = a.completeNames(a.serverNames)
	return a.asking(cmd)
}

func (a *app) clusterTransfer() *cobra.Command {
	cmd := newCommand("transfer-leader [SERVER]", "Hand leadership to another server", `
  skein cluster transfer-leader
  skein cluster transfer-leader ctl-2`, between(0, 1), a.online(func(ctx context.Context, args []string) error {
		var request v1.ClusterRequest
		if len(args) == 1 {
			request.Server = args[0]
		}
		return withNearestOf(ctx, request.Server, a.serverNames, a.operate(ctx, client.TransferLeader, request))
	}))
	cmd.ValidArgsFunction = a.completeNames(a.serverNames)
	return cmd
}

func (a *app) clusterSnapshot() *cobra.Command {
	cmd := newCommand("snapshot FILE", `Save a backup of the cluster's state

The file is checked, and replaces any older one only when it is whole. To
restore it you also need cluster.key from a server's data folder; keep the two apart.
If the older file may be the only one that your key opens, or has the last copy
of a lost bundle, it is kept as FILE.before-CAUSE.`, `
  skein cluster snapshot backup.snap`, between(1, 1), a.online(func(ctx context.Context, args []string) error {
		saved, err := a.saveSnapshot(ctx, args[0])
		if err != nil {
			return fmt.Errorf("save %s: %w", args[0], err)
		}
		a.out.Printf("Saved %s (%d bytes, checksum verified)\n", args[0], saved.Size)
		if saved.KeyID != "" {
			a.out.Printf("Key %s opens it.\n", saved.KeyID)
		}
		return nil
	}))
	cmd.ValidArgsFunction = nil
	return cmd
}

func (a *app) saveSnapshot(ctx context.Context, path string) (saved client.SavedBackup, err error) {
	// The rename would put a file in place of a device such as /dev/stdout.
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return saved, errors.New("give the name of a regular file")
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".") // mode 0600
	if err != nil {
		return saved, err
	}
	defer discard(f)
	if saved, err = a.client.Backup(ctx, f); err != nil {
		return saved, err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return saved, err
	}
	if saved.KeepEarlier != "" {
		if err := a.setAside(path, path+".before-"+url.PathEscape(saved.KeepEarlier)); err != nil {
			return saved, err
		}
	}
	return saved, atomic.ReplaceFile(f.Name(), path)
}

// setAside renames the file at path, unless there is none, or an earlier one was already kept for the same cause.
func (a *app) setAside(path, aside string) error {
	if _, err := os.Lstat(aside); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := os.Rename(path, aside)
	if err == nil {
		a.log.Printf("The earlier backup may still be needed, so it is kept as %s.\n", aside)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
