package command

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/manifest"
)

// manifestFlags says which manifests a command reads, and what to change in them.
type manifestFlags struct {
	files, sets, vars, varFiles []string
}

// addTo adds all but --set.
func (f *manifestFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.files, "filename", "f", nil, "a manifest, a folder of them, or - for stdin; this `path` may be repeated")
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	cmd.Flags().StringArrayVar(&f.vars, "var", nil, "replace ${{ NAME }} in the manifests' values; this `NAME=VALUE` may be repeated, and beats any --var-file")
	cmd.Flags().StringArrayVar(&f.varFiles, "var-file", nil, "take variables from YAML, JSON or NAME=VALUE lines; this `file` may be repeated, and the last wins")
}

func (a *app) readManifests(ctx context.Context, f manifestFlags) (*manifest.Set, error) {
	if len(f.files) == 0 {
		return nil, errors.New("no manifest given; add -f FILE, -f DIR, or -f - for stdin")
	}
	var options manifest.Options
	for _, arg := range f.sets {
		o, err := manifest.ParseOverride(arg)
		if err != nil {
			return nil, err
		}
		options.Overrides = append(options.Overrides, o)
	}
	set, err := interruptible(ctx, func() (_ *manifest.Set, err error) {
		if options.Variables, err = manifest.ReadVariables(f.varFiles, f.vars); err != nil {
			return nil, err
		}
		return manifest.Read(f.files, a.stdin, options)
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range set.Warnings {
		a.warn(warning)
	}
	return set, nil
}
