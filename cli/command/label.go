package command

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
)

func (a *app) label() *cobra.Command {
	var overwrite bool
	cmd := newCommand("label KIND/NAME KEY=VALUE|KEY-...", `Set or remove labels

KEY- removes a label. The next apply gives the object its manifest's labels again.`, `
  skein label deployment/web app=shop
  skein label secret/db app=blog tier- --overwrite`, between(2, many), func(ctx context.Context, args []string) error {
		ref, labels, err := parseKeyValues(args)
		if err != nil {
			return err
		}
		if err := a.connect(); err != nil {
			return err
		}
		live, err := a.objects(ref.Kind).Get(ctx, ref.Name)
		if err != nil {
			return a.withNearest(ctx, ref, err)
		}
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			if old, has := live.GetLabels()[key]; has && labels[key] != nil && *labels[key] != old && !overwrite {
				return fmt.Errorf("%s already has %s=%s; add --overwrite to change it", ref, key, old)
			}
		}
		if _, err := a.objects(ref.Kind).Patch(ctx, ref.Name, map[string]map[string]map[string]*string{"metadata": {"labels": labels}}); err != nil {
			return err
		}
		a.out.Printf("%s labeled\n", ref)
		return nil
	})
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "change a label that has another value")
	cmd.ValidArgsFunction = a.completeObjects(allKinds)
	return cmd
}
