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
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// change is a set of manifests, ready to send.
type change struct {
	*manifest.Set
	request v1.ApplyRequest
	packs   packs
	// bundles holds the digest of each item whose folder was packed.
	bundles map[int]string
}

func filesFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVarP(files, "filename", "f", nil, "a manifest, a folder of them, or - for stdin; this `path` may be repeated")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
}

func (a *app) readManifests(ctx context.Context, paths []string, sets ...string) (*manifest.Set, error) {
	if len(paths) == 0 {
		return nil, errors.New("no manifest given; add -f FILE, -f DIR, or -f - for stdin")
	}
	var overrides []manifest.Override
	for _, arg := range sets {
		o, err := manifest.ParseOverride(arg)
		if err != nil {
			return nil, err
		}
		overrides = append(overrides, o)
	}
	set, err := interruptible(ctx, func() (*manifest.Set, error) { return manifest.Read(paths, a.stdin, overrides...) })
	if err != nil {
		return nil, err
	}
	for _, warning := range set.Warnings {
		a.warn(warning)
	}
	return set, nil
}

// onChange makes a command that takes manifests. Arguments count as files, so that -f *.yaml works.
func (a *app) onChange(use, help, example string, run func(ctx context.Context, c *change) error) *cobra.Command {
	var files, sets []string
	cmd := newCommand(use, help, example, between(0, many), func(ctx context.Context, args []string) error {
		set, err := a.readManifests(ctx, slices.Concat(files, args), sets...)
		if err != nil {
			return err
		}
		c := &change{Set: set, packs: packs{}, bundles: map[int]string{}}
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
	filesFlag(cmd, &files)
	cmd.Flags().StringArrayVar(&sets, "set", nil, "set a field, in one object or in all whose kind has it; this `[KIND/NAME:]PATH=VALUE` may be repeated")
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
			if !strings.HasPrefix(path, "status.") { // No write takes it from the manifest.
				problems = append(problems, d.Problem(path, old.Error()))
			}
		}
	}
	if problems == nil {
		return nil
	}
	return problems
}

// prepare packs each bundle and puts its digest in place of its path.
func (c *change) prepare() error {
	var problems manifest.Problems
	for i, d := range c.Documents {
		c.request.Items = append(c.request.Items, d.JSON)
		dir := d.BundleDir()
		if dir == "" {
			continue
		}
		digest, err := c.packs.add(dir)
		if err != nil {
			problems = append(problems, d.Problem("spec.path", err.Error()))
			continue
		}
		if err := c.name(i, digest); err != nil {
			return err
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}

// name makes item i of the request, a ConfigBundle, name a digest.
func (c *change) name(i int, digest string) (err error) {
	c.bundles[i] = digest
	packed := *c.Documents[i].Object.(*v1.ConfigBundle)
	packed.Spec.Path, packed.Spec.Digest = "", digest
	c.request.Items[i], err = json.Marshal(&packed)
	return err
}

// reuseBundles has each bundle keep the digest under which the cluster knows its files.
func (c *change) reuseBundles(ctx context.Context, api *client.Client) error {
	for _, i := range slices.Sorted(maps.Keys(c.bundles)) {
		var current string
		if live, err := client.For[*v1.ConfigBundle](api).Get(ctx, c.Documents[i].Object.GetName()); err == nil {
			current = live.Spec.Digest
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		digest, err := c.packs.knownAs(ctx, api, c.bundles[i], current)
		if err != nil {
			return err
		}
		if err := c.name(i, digest); err != nil {
			return err
		}
	}
	return nil
}
