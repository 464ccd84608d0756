package command

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) events() *cobra.Command {
	var (
		object string
		since  moment
		watch  bool
	)
	cmd := newCommand("events", `List what has happened, oldest first

A fleet's events include those of its machines and slots, even ones that are
gone. Times are in UTC.`, `
  skein events --since 1h
  skein events --for deployment/web -w`, between(0, 0), a.online(func(ctx context.Context, _ []string) (err error) {
		var (
			ref      v1.Ref
			selector client.Selector
		)
		if object != "" {
			if ref, err = allKinds.parseOne([]string{object}); err != nil {
				return err
			}
			selector = eventsOf(ref)
		}
		from := since.at.Truncate(time.Second) // Events are stamped in whole seconds.
		return a.list(ctx, v1.KindEvent, selector, func(o v1.Object) bool {
			e := o.(*v1.Event)
			return !e.CreationTimestamp.Time.Before(from) && (object == "" || e.Concerns(ref))
		}, watch)
	}))
	cmd.Flags().StringVar(&object, "for", "", "only the events of this `KIND/NAME` and what it owns")
	cmd.Flags().Var(&since, "since", "only from this age, day or time")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep printing new events")
	_ = cmd.RegisterFlagCompletionFunc("for", a.completeObjects(allKinds))
	return a.reading(cmd)
}

// eventsOf selects at least the Events that concern an object. No selector can say "a fleet, or anything in it".
func eventsOf(ref v1.Ref) client.Selector {
	if kinds.Of(ref.Kind).Owner {
		return client.Selector{}
	}
	return client.Selector{Fields: fmt.Sprintf("involvedObject.kind=%s,involvedObject.name=%s", ref.Kind, ref.Name)}
}
