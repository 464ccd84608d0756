package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (a *app) label() *cobra.Command {
	var overwrite bool
	cmd := a.onKeyValues("label KIND/NAME KEY=VALUE|KEY-...", `Set or remove labels

KEY- removes a label. The next apply gives the object its manifest's labels again.`, `
  skein label deployment/web app=shop
  skein label secret/db app=blog tier- --overwrite`, func(ctx context.Context, ref v1.Ref, labels map[string]*string) error {
		live, err := a.objects(ref.Kind).Get(ctx, ref.Name)
		if err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			if old, has := live.GetLabels()[key]; has && labels[key] != nil && *labels[key] != old && !overwrite {
				return fmt.Errorf("%s already has %s=%s; add --overwrite to change it", ref, key, old)
			}
		}
		return a.patch(ctx, ref, "metadata", "labels", labels, "labeled")
	})
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "change a label that has another value")
	return cmd
}

func (a *app) annotate() *cobra.Command {
	return a.onKeyValues("annotate KIND/NAME KEY=VALUE|KEY-...", `Set or remove annotations, such as delete hooks

A machine's delete waits before the drain while it has an annotation under
pre-drain.hook.skein.dev/, and after the drain while it has one under
pre-terminate.hook.skein.dev/. KEY- removes an annotation.`, `
  skein annotate machine/web-x7k2p pre-terminate.hook.skein.dev/backup=ops
  skein annotate machine/web-x7k2p pre-terminate.hook.skein.dev/backup-`, func(ctx context.Context, ref v1.Ref, annotations map[string]*string) error {
		return a.patch(ctx, ref, "metadata", "annotations", annotations, "annotated")
	})
}

// patch sets one field of an object's metadata or spec, and says what was done.
func (a *app) patch(ctx context.Context, ref v1.Ref, part, field string, value any, done string) error {
	err := a.send(ctx, "", func(ctx context.Context) error {
		_, err := a.objects(ref.Kind).Patch(ctx, ref.Name, map[string]map[string]any{part: {field: value}})
		return err
	})
	if err == nil {
		a.out.Printf("%s %s\n", ref, done)
	}
	return err
}

// onKeyValues makes a command that takes one object, and keys to set or remove.
func (a *app) onKeyValues(use, help, example string, run func(context.Context, v1.Ref, map[string]*string) error) *cobra.Command {
	cmd := newCommand(use, help, example, between(2, many), func(ctx context.Context, args []string) error {
		ref, values, err := parseKeyValues(args)
		if err != nil {
			return err
		}
		if err := a.connect(); err != nil {
			return err
		}
		return a.withNearest(ctx, ref, run(ctx, ref, values))
	})
	cmd.ValidArgsFunction = a.completeObjects(allKinds)
	return a.previewing(cmd)
}

// parseKeyValues gives nil as the value of a key to remove.
func parseKeyValues(args []string) (v1.Ref, map[string]*string, error) {
	split := 2
	if strings.Contains(args[0], "/") {
		split = 1
	}
	if len(args) == split {
		return v1.Ref{}, nil, errors.New("give the object's name, then KEY=VALUE to set or KEY- to remove")
	}
	ref, err := allKinds.parseOne(args[:split])
	if err != nil {
		return ref, nil, err
	}
	values := map[string]*string{}
	for _, arg := range args[split:] {
		if key, value, ok := strings.Cut(arg, "="); ok && key != "" {
			values[key] = &value
		} else if key, ok := strings.CutSuffix(arg, "-"); ok && key != "" {
			values[key] = nil
		} else {
			return ref, nil, fmt.Errorf("%q is neither KEY=VALUE, which sets, nor KEY-, which removes", arg)
		}
	}
	return ref, values, nil
}

func (a *app) protect(on bool) *cobra.Command {
	verb, help := "unprotect", "Let a protected machine be removed again"
	if on {
		verb, help = "protect", "Protect a machine from automatic removal\n\nA scale-down, rollout or health check that needs to remove it waits instead."
	}
	return a.previewing(a.onObject(machineKinds, verb+" machine/NAME", help, "  skein "+verb+" machine/web-x7k2p", func(ctx context.Context, ref v1.Ref) error {
		return a.patch(ctx, ref, "spec", "protected", on, verb+"ed")
	}))
}
