package command

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/pkg/client"
)

// moment is a flag for a time, given outright or as an age.
type moment struct{ at time.Time }

func (*moment) Type() string   { return "time" }
func (*moment) String() string { return "" }

func (m *moment) Set(value string) (err error) {
	var age duration
	if age.Set(value) == nil {
		m.at = time.Now().Add(-age.Std())
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if m.at, err = time.Parse(layout, value); err == nil {
			return nil
		}
	}
	return errors.New("give an age such as 24h, a day such as 2026-03-01 (from midnight UTC), or a time such as 2026-03-01T12:00:00Z")
}

func (a *app) audit() *cobra.Command {
	var query client.AuditQuery
	var since, until moment
	cmd := newCommand("audit", `List who changed what, oldest first

It needs an admin. These entries also show in skein events, without the command
of an exec, and are kept long after the other events of their time.`, `
  skein audit --user ci --since 24h
  skein audit --for deployment/web --since 2026-03-01 --until 2026-03-08`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		query.Since, query.Until = since.at, until.at
		if ref, err := allKinds.parseOne([]string{query.Object}); err == nil { // Otherwise it may be a user.
			query.Object = ref.String()
		}
		entries, err := a.client.Audit(ctx, query)
		if err != nil {
			return err
		}
		return a.show(items(entries), func() {
			if len(entries) == 0 {
				a.log.Printf("No audit entries found.\n")
				return
			}
			view.Audit(a.out, entries)
		})
	}))
	cmd.Flags().StringVar(&query.User, "user", "", "only what the user of this `name` did")
	cmd.Flags().StringVar(&query.Object, "for", "", "only what was done to this `KIND/NAME` and what it owns; also user/NAME")
	cmd.Flags().Var(&since, "since", "only from this age, day or time")
	cmd.Flags().Var(&until, "until", "only up to this age, day or time")
	_ = cmd.RegisterFlagCompletionFunc("for", a.completeObjects(allKinds))
	_ = cmd.RegisterFlagCompletionFunc("user", a.completeNames(a.userNames))
	return a.reading(cmd)
}
