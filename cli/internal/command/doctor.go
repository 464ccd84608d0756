package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// doctorPatience is a little more than the servers allow themselves.
const doctorPatience = 4700 * time.Millisecond

func (a *app) doctor() *cobra.Command {
	cmd := a.onChange("doctor [-f FILE|DIR|-]", `Check the servers and the Linode account for problems

The servers check their tokens' scopes and expiry, the account's settings, all
that the fleets refer to, and their own clocks, settings, agent packages and
addresses. With -f they check the fleets as they would be after an apply.
Nothing is changed.

What could not be checked is listed as unknown. It exits 1 if a check failed.`, `
  skein doctor
  skein doctor -f web.yaml -o json`, func(ctx context.Context, c *change) error {
		if err := c.packBundles(); err != nil {
			return err
		}
		return a.examine(ctx, c.request)
	})
	withFiles := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && !cmd.Flags().Changed("filename") {
			return a.examine(cmd.Context(), v1.ApplyRequest{})
		}
		return withFiles(cmd, args)
	}
	return a.reading(cmd)
}

func (a *app) examine(ctx context.Context, request v1.ApplyRequest) error {
	if err := a.connect(); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, doctorPatience)
	defer cancel()
	checkup, err := a.client.Doctor(limited, request)
	switch _, refused := errors.AsType[*apierrors.StatusError](err); {
	case ctx.Err() != nil, refused && !apierrors.IsServiceUnavailable(err):
		return err
	case err != nil:
		checkup = unanswered(err)
	}
	if err := a.show(checkup, func() { view.Checkup(a.out, checkup, a.wide()) }); err != nil {
		return err
	}
	if failed := checkup.Count(v1.FindingFailed); failed > 0 {
		return fmt.Errorf("%s failed", view.Count(failed, "check"))
	}
	return nil
}

func unanswered(err error) v1.Checkup {
	message := err.Error()
	if errors.Is(err, context.DeadlineExceeded) {
		message = "no server answered in time"
	}
	return v1.Checkup{Findings: []v1.Finding{
		{Check: "servers", Result: v1.FindingFailed, Message: message, NextStep: "see that skein-controld runs, and that this computer can reach its API port"},
		{Check: "all", Result: v1.FindingUnknown, Message: "nothing else could be checked", NextStep: "run `skein doctor` once a server answers"},
	}}
}
