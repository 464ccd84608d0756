package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) clusterStrays() *cobra.Command {
	var (
		remove, adopt []string
		into          string
	)
	cmd := newCommand("strays", `List, adopt or delete what differs from Linode

An Unknown instance has the cluster's tag and no machine; it is billed, and
Skein never deletes it by itself. A Missing one has a machine, and Linode does
not list it. Volumes and reserved addresses are listed likewise; delete those
in Cloud Manager.`, `
  skein cluster strays
  skein cluster strays --delete 12345678,12345679
  skein cluster strays --adopt 12345680 --into deployment/web`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		if len(remove)+len(adopt) == 0 {
			return a.listStrays(ctx)
		}
		return a.settleStrays(ctx, remove, adopt, into)
	}))
	cmd.Flags().StringSliceVar(&remove, "delete", nil, "delete the instances with these `ids`, without a drain")
	cmd.Flags().StringSliceVar(&adopt, "adopt", nil, "adopt the instances with these `ids`")
	a.intoFlag(cmd, &into)
	cmd.MarkFlagsRequiredTogether("adopt", "into")
	return a.reading(a.asking(cmd))
}

func (a *app) listStrays(ctx context.Context) error {
	strays, err := a.client.Strays(ctx)
	if err != nil {
		return err
	}
	return a.show(items(strays), func() {
		if len(strays) == 0 {
			a.log.Printf("No strays among what you may see.\n")
			return
		}
		view.Strays(a.out, strays)
	})
}

func (a *app) settleStrays(ctx context.Context, remove, adopt []string, into string) error {
	removeIDs, removeErr := instanceIDs(remove)
	adoptIDs, adoptErr := instanceIDs(adopt)
	if err := errors.Join(removeErr, adoptErr); err != nil {
		return err
	}
	if id, both := each.Find(adoptIDs, func(id int) bool { return slices.Contains(removeIDs, id) }); both {
		return fmt.Errorf("instance %d is under both --adopt and --delete", id)
	}
	if len(removeIDs) > 0 {
		if err := a.confirm(ctx, "This deletes %s (%s) and any data on them, without a drain. Delete?", view.Count(len(remove), "instance"), text.Names(remove, 10)); err != nil {
			return err
		}
	}
	if len(adoptIDs) > 0 {
		if err := a.adoptAll(ctx, adoptIDs, into); err != nil {
			return err
		}
	}
	if len(removeIDs) == 0 {
		return nil
	}
	return a.operate(ctx, client.DeleteStrays, v1.ClusterRequest{InstanceIDs: removeIDs})
}
