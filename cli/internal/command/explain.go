package command

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/schema"
)

func (a *app) explain() *cobra.Command {
	var recursive bool
	cmd := newCommand("explain KIND[.FIELD]...", `Describe the fields of a kind

It needs no server.`, `
  skein explain deployment.spec.strategy
  skein explain notifier --recursive`, between(1, 1), func(_ context.Context, args []string) error {
		names := strings.Split(args[0], ".")
		path, err := allKinds.find(names[0])
		if err != nil {
			return err
		}
		f := schema.Of(path)
		for _, name := range names[1:] {
			name, _, _ = strings.Cut(name, "[")
			parent := f.Element()
			if f = parent.Properties[name]; f != nil {
				path += "." + name
			} else if near := parent.Nearest(name); near != "" {
				return fmt.Errorf("%s has no field %q; did you mean %[1]s.%[3]s?", path, name, near)
			} else {
				return fmt.Errorf("%s has no field %q; see `skein explain %[1]s`", path, name)
			}
		}
		view.Explain(a.out, path, f, recursive)
		return nil
	})
	cmd.Flags().BoolVar(&recursive, "recursive", false, "list the fields of fields too, without their descriptions")
	return cmd
}
