package command

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (a *app) adopt() *cobra.Command {
	var into string
	cmd := newCommand("adopt linode://ID --into KIND/NAME", `Take over a running instance without rebuilding it

It prints the one command to run on the instance, as root, to enrol its agent.
That command holds a secret. From then on Skein may replace or delete the
instance like any other; skein protect prevents that.`, `
  skein adopt linode://12345678 --into deployment/web`, between(1, 1), func(ctx context.Context, args []string) error {
		ids, err := instanceIDs(args)
		if err != nil {
			return err
		}
		return a.adoptAll(ctx, ids, into)
	})
	a.intoFlag(cmd, &into)
	_ = cmd.MarkFlagRequired("into")
	return a.previewing(cmd)
}

func (a *app) intoFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "into", "", "the pool, deployment or set to adopt into, as `KIND/NAME`")
	_ = cmd.RegisterFlagCompletionFunc("into", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.completeObjects(ownerKinds)(cmd, nil, typed)
	})
}

func (a *app) adoptAll(ctx context.Context, ids []int, into string) error {
	ref, err := ownerKinds.parseOne([]string{into})
	if err != nil {
		return fmt.Errorf("--into: %w", err)
	}
	if err := a.connect(); err != nil {
		return err
	}
	for _, id := range ids {
		var result v1.ActionResult
		err := a.send(ctx, "", func(ctx context.Context) (err error) {
			result, err = a.objects(ref.Kind).Act(ctx, ref.Name, v1.ActionAdopt, v1.ActionRequest{InstanceID: id})
			return err
		})
		if err != nil {
			return a.withNearest(ctx, ref, err)
		}
		a.log.Printf("%s\nInstall the skein-agent package on linode://%d if it lacks it, then run this there:\n", result.Message, id)
		a.out.Printf("%s\n", result.EnrolCommand)
	}
	return nil
}

func instanceIDs(args []string) ([]int, error) {
	var ids []int
	for _, arg := range args {
		id, err := strconv.Atoi(strings.TrimPrefix(strings.TrimSpace(arg), "linode://"))
		if err != nil || id <= 0 {
			return nil, fmt.Errorf("%q is not an instance's id; write it like linode://12345678", arg)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
