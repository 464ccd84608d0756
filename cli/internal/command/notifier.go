package command

import (
	"context"

	"github.com/spf13/cobra"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (a *app) notifier() *cobra.Command {
	test := a.onObject(kindSet{v1.KindNotifier}, "test NAME", `Send a test message

The leader sends it once, ahead of any backlog. It exits 1, with the cause, if
the receiver does not accept it.`, `
  skein notifier test ops`, func(ctx context.Context, ref v1.Ref) error {
		result, err := a.objects(ref.Kind).Act(ctx, ref.Name, v1.ActionTest, v1.ActionRequest{})
		if err == nil {
			a.out.Printf("%s\n", result.Message)
		}
		return err
	})
	return group("notifier", "Test the notifiers that send messages to webhooks and Slack", `
  skein notifier test ops`, test)
}
