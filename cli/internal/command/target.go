package command

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// lookupTimeout bounds a request that only adds a hint.
const lookupTimeout = 3 * time.Second

// kindSet lists the kinds that a command takes.
type kindSet []string

var (
	allKinds      kindSet = kinds.Where(func(kinds.Kind) bool { return true })
	declaredKinds kindSet = kinds.Where(func(k kinds.Kind) bool { return k.Declared })
	ownerKinds    kindSet = kinds.Where(func(k kinds.Kind) bool { return k.Owner })
	rolloutKinds  kindSet = kinds.Where(func(k kinds.Kind) bool { return k.Owner && k.New().(v1.Owner).RolloutSpec() != nil })
	machineKinds          = kindSet{v1.KindMachine}
	fleetKinds            = slices.Concat(ownerKinds, machineKinds)
)

func (k kindSet) names() []string { return each.Map(k, strings.ToLower) }

func (k kindSet) find(word string) (string, error) {
	resource, ok := v1.FindResource(word)
	switch {
	case ok && slices.Contains(k, resource.Kind):
		return resource.Kind, nil
	case ok:
		return "", fmt.Errorf("this command does not take a %s; it takes: %s", strings.ToLower(resource.Kind), strings.Join(k.names(), ", "))
	}
	var spellings []string
	for _, r := range each.Map(k, kinds.Of) {
		spellings = append(spellings, strings.ToLower(r.Kind), r.Plural)
		spellings = append(spellings, each.Where(r.ShortNames, func(s string) bool { return len(s) >= 4 })...)
	}
	if hint := text.Suggest(word, spellings); hint != "" {
		return "", fmt.Errorf("unknown kind %q%s", word, hint)
	}
	return "", fmt.Errorf("unknown kind %q; write KIND/NAME with one of: %s", word, strings.Join(k.names(), ", "))
}

// parse reads "KIND/NAME..." or "KIND NAME...". Where one kind is possible, a bare name will do.
func (k kindSet) parse(args []string) ([]v1.Ref, error) {
	var implied string
	if _, isKind := v1.FindResource(args[0]); (len(k) == 1 || k[0] == v1.KindMachine) && !isKind {
		implied = k[0]
	} else if !strings.Contains(args[0], "/") {
		var err error
		if implied, err = k.find(args[0]); err != nil {
			return nil, err
		}
		if len(args) == 1 {
			return nil, fmt.Errorf("a name is missing; write %s/NAME, and see them with `skein get %[1]s`", args[0])
		}
		args = args[1:]
	}
	var refs []v1.Ref
	for _, arg := range args {
		ref := v1.Ref{Kind: implied, Name: arg}
		if word, name, ok := strings.Cut(arg, "/"); ok {
			kind, err := k.find(word)
			if err != nil {
				return nil, err
			}
			ref = v1.Ref{Kind: kind, Name: name}
		}
		// An empty name or a dot would address the whole collection.
		if ref.Kind == "" || strings.Trim(ref.Name, ".") == "" || strings.Contains(ref.Name, "/") {
			return nil, fmt.Errorf("%q does not name an object; write KIND/NAME", arg)
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return refs, nil
}

func (k kindSet) parseOne(args []string) (v1.Ref, error) {
	refs, err := k.parse(args)
	if err != nil {
		return v1.Ref{}, err
	}
	if len(refs) > 1 {
		return v1.Ref{}, fmt.Errorf("this command takes one object, not %d", len(refs))
	}
	return refs[0], nil
}

func (a *app) objects(kind string) client.Objects[v1.Object] {
	return a.client.Kind(kinds.Of(kind).Resource)
}

// onObject makes a command that takes one object.
func (a *app) onObject(k kindSet, use, help, example string, run func(ctx context.Context, ref v1.Ref) error) *cobra.Command {
	cmd := newCommand(use, help, example, between(1, 2), func(ctx context.Context, args []string) error {
		ref, err := k.parseOne(args)
		if err != nil {
			return err
		}
		if err := a.connect(); err != nil {
			return err
		}
		return a.withNearest(ctx, ref, run(ctx, ref))
	})
	cmd.ValidArgsFunction = a.completeObjects(k)
	return cmd
}

// withNearest adds the nearest name to an error that says ref does not exist.
func (a *app) withNearest(ctx context.Context, ref v1.Ref, err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	names := a.liveNames(ctx, ref.Kind)
	if slices.Contains(names, ref.Name) {
		return err
	}
	for _, kind := range ownerKinds {
		if kind != ref.Kind && slices.Contains(a.liveNames(ctx, kind), ref.Name) {
			return fmt.Errorf("%w; did you mean %s?", err, v1.Ref{Kind: kind, Name: ref.Name})
		}
	}
	if near := text.Nearest(ref.Name, names); near != "" {
		return fmt.Errorf("%w; did you mean %s?", err, v1.Ref{Kind: ref.Kind, Name: near})
	}
	return err
}

// liveNames returns nothing if the cluster does not answer quickly.
func (a *app) liveNames(ctx context.Context, kind string) []string {
	if a.connect() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	list, _ := a.objects(kind).Stale().List(ctx, client.Selector{})
	return each.Map(list.Items, func(o v1.Object) string { return text.Line(o.GetName(), 253) })
}

// withNearestOf is withNearest for servers and users, which are not objects.
func withNearestOf(ctx context.Context, name string, list func(context.Context) []string, err error) error {
	if !apierrors.IsNotFound(err) {
		return err
	}
	return fmt.Errorf("%w%s", err, text.Suggest(name, list(ctx)))
}
