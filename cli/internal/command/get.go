package command

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) get() *cobra.Command {
	var (
		selector client.Selector
		watch    bool
	)
	cmd := newCommand("get KIND [NAME]", `List objects, or show one

With -o yaml, the output can be edited and applied.`, `
  skein get machines -l skein.dev/deployment=web
  skein get deployment web -o yaml
  skein get deployment web -o jsonpath='{.status.readyReplicas}'
  skein get machines -w`, between(1, 2), func(ctx context.Context, args []string) error {
		ref, err := parseGet(args)
		if err != nil {
			return err
		}
		if ref.Name != "" && selector != (client.Selector{}) {
			return errors.New("give a name or a selector, not both")
		}
		if err := a.connect(); err != nil {
			return err
		}
		if ref.Name == "" {
			return a.list(ctx, ref.Kind, selector, everything, watch)
		}
		o, err := a.objects(ref.Kind).Get(ctx, ref.Name)
		if err != nil {
			return a.withNearest(ctx, ref, err)
		}
		if watch {
			return a.watch(ctx, ref.Kind, byName(ref.Name), everything)
		}
		return a.show(o, func() { a.table(ref.Kind, o) })
	})
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || strings.Contains(typed, "/") {
			return a.completeObjects(allKinds)(cmd, args, typed)
		}
		plurals := each.Map(v1.Resources(), func(r v1.Resource) string { return r.Plural })
		return withPrefix(plurals, typed), cobra.ShellCompDirectiveNoFileComp
	}
	cmd.Flags().StringVarP(&selector.Labels, "selector", "l", "", "select by `labels`, such as role=web")
	cmd.Flags().StringVar(&selector.Fields, "field-selector", "", "select by `fields`, such as status.phase=Failed")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep printing changes")
	return a.reading(cmd, "name", jsonPathFormat)
}

// parseGet leaves the name empty if only a kind is given.
func parseGet(args []string) (v1.Ref, error) {
	if len(args) == 1 && !strings.Contains(args[0], "/") {
		kind, err := allKinds.find(args[0])
		return v1.Ref{Kind: kind}, err
	}
	return allKinds.parseOne(args)
}

func everything(v1.Object) bool { return true }

func (a *app) list(ctx context.Context, kind string, selector client.Selector, keep func(v1.Object) bool, watch bool) error {
	if watch {
		return a.watch(ctx, kind, selector, keep)
	}
	list, err := a.objects(kind).List(ctx, selector)
	if err != nil {
		return err
	}
	list.Items = slices.DeleteFunc(list.Items, func(o v1.Object) bool { return !keep(o) })
	return a.show(list, func() {
		if len(list.Items) == 0 {
			a.log.Printf("No %s found.\n", kinds.Of(kind).Plural)
			return
		}
		a.table(kind, list.Items...)
	})
}

func (a *app) table(kind string, objects ...v1.Object) {
	t, now := view.NewObjectTable(a.out, kind, a.wide()), time.Now()
	for _, o := range objects {
		t.Add(o, now, false)
	}
	t.Flush()
}

// watch prints changes until Ctrl-C, which is its normal end.
func (a *app) watch(ctx context.Context, kind string, selector client.Selector, keep func(v1.Object) bool) error {
	t, synced := view.NewObjectTable(a.out, kind, a.wide()), false
	for change, err := range a.objects(kind).Watch(ctx, selector) {
		switch {
		case errors.Is(err, context.Canceled):
			return nil
		case err != nil:
			return err
		case change.Type == client.Synced:
			synced = true
		case change.Type == client.Deleted && kind == v1.KindEvent:
			// The expiry of an event is not worth a line.
		case !keep(change.Object):
		case a.encoded():
			if a.output.value == "yaml" {
				a.out.Printf("---\n")
			}
			if err := a.encode(change.Object); err != nil {
				return err
			}
		default:
			t.Add(change.Object, time.Now(), change.Type == client.Deleted)
		}
		if synced && !a.encoded() {
			t.Flush()
		}
		if err := a.out.Err(); err != nil {
			return err
		}
	}
	return nil
}
