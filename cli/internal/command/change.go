package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/manifest"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/bundle"
	"github.com/skein-fleet/skein/pkg/client"
)

// change is a set of manifests, ready to send.
type change struct {
	*manifest.Set
	request v1.ApplyRequest
	packs   packs
	// folders holds the files of each item that names a folder, and bundles their digest once it is known.
	folders map[int]*bundle.Files
	bundles map[int]string
}

// onChange makes a command that takes manifests. Arguments count as files, so that -f *.yaml works.
func (a *app) onChange(use, help, example string, run func(ctx context.Context, c *change) error) *cobra.Command {
	var flags manifestFlags
	cmd := newCommand(use, help, example, between(0, many), func(ctx context.Context, args []string) error {
		flags.files = append(flags.files, args...)
		set, err := a.readManifests(ctx, flags)
		if err != nil {
			return err
		}
		c := &change{Set: set, packs: packs{}, folders: map[int]*bundle.Files{}, bundles: map[int]string{}}
		defer c.packs.close()
		if err := c.prepare(); err != nil {
			return err
		}
		err = run(ctx, c)
		if apierrors.IsInvalid(err) {
			err = cmp.Or(a.tooNew(ctx, set), err)
		}
		return set.Locate(err)
	})
	cmd.ValidArgsFunction = nil
	flags.addTo(cmd)
	cmd.Flags().StringArrayVar(&flags.sets, "set", nil, "set a field, in one object or in all whose kind has it; this `[KIND/NAME:]PATH=VALUE` may be repeated")
	return cmd
}

// tooNew names the kinds and fields that the servers are too old for, which those would only call unknown.
func (a *app) tooNew(ctx context.Context, set *manifest.Set) error {
	old, ok := errors.AsType[*client.TooOldError](a.client.Require(ctx, level.Newest, "this field"))
	if !ok {
		return nil
	}
	var problems manifest.Problems
	for _, d := range set.Documents {
		if r := kinds.Of(v1.RefOf(d.Object).Kind); r.Level == level.Newest {
			problems = append(problems, d.Problem("kind", "a "+r.Kind+" "+level.Advice(old.Servers)))
			continue
		}
		for _, path := range level.Beyond(d.Object, level.Newest-1) {
			if !strings.HasPrefix(path, "status.") && path != "spec.include" { // No write takes these from the manifest.
				problems = append(problems, d.Problem(path, old.Error()))
			}
		}
	}
	if problems == nil {
		return nil
	}
	return problems
}

// prepare lists each bundle's files. The request is whole only after packBundles or reuseBundles.
func (c *change) prepare() error {
	var problems manifest.Problems
	for i, d := range c.Documents {
		c.request.Items = append(c.request.Items, d.JSON)
		for _, folder := range d.Folders() {
			var err error
			if folder.Name == "" {
				c.folders[i], err = bundle.List(folder.Dir, bundleKind(d))
			} else {
				err = c.folders[i].Include(folder.Name, folder.Dir)
			}
			if err != nil {
				problems = append(problems, d.Problem(folder.Field, err.Error()))
				break
			}
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}

func bundleKind(d *manifest.Document) bundle.Kind {
	if d.Object.(*v1.ConfigBundle).Spec.Engine == host.EngineFiles {
		return bundle.Program
	}
	return bundle.Code
}

// packBundles packs every bundle, and asks no server.
func (c *change) packBundles() error {
	return c.nameBundles(func(i int) (string, error) { return c.packs.add(c.folders[i]) })
}

// reuseBundles has each bundle keep the digest under which the cluster knows its files, and packs only the others.
func (c *change) reuseBundles(ctx context.Context, api *client.Client) error {
	return c.nameBundles(func(i int) (string, error) {
		var current string
		if live, err := client.For[*v1.ConfigBundle](api).Get(ctx, c.Documents[i].Object.GetName()); err == nil {
			current = live.Spec.Digest
		} else if !apierrors.IsNotFound(err) {
			return "", err
		}
		if bundleKind(c.Documents[i]) == bundle.Program { // Older servers would call it too large, or unknown.
			if err := api.Require(ctx, level.Third, "engine: files"); err != nil {
				return "", err
			}
		}
		return c.packs.findOrAdd(ctx, api, c.folders[i], current)
	})
}

// nameBundles puts a digest in place of each bundle's folders in the request.
func (c *change) nameBundles(digestOf func(item int) (string, error)) error {
	var problems manifest.Problems
	for _, i := range slices.Sorted(maps.Keys(c.folders)) {
		digest, err := digestOf(i)
		if _, local := errors.AsType[packError](err); local {
			problems = append(problems, c.Documents[i].Problem("spec.path", err.Error()))
			continue
		} else if err != nil {
			return err
		}
		c.bundles[i] = digest
		packed := *c.Documents[i].Object.(*v1.ConfigBundle)
		packed.Spec.Path, packed.Spec.Include, packed.Spec.Digest = "", nil, digest
		if c.request.Items[i], err = json.Marshal(&packed); err != nil {
			return err
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}
