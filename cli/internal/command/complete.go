package command

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/internal/each"
)

func (a *app) completeObjects(k kindSet) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		word, _, slash := strings.Cut(typed, "/")
		prefix := word + "/"
		if !slash && len(args) > 0 && !strings.Contains(args[0], "/") {
			word, prefix = args[0], ""
		} else if !slash && len(k) == 1 {
			word, prefix = k[0], k.names()[0]+"/"
		} else if !slash {
			options := each.Map(k.names(), func(name string) string { return name + "/" })
			return withPrefix(options, typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		var options []string
		if kind, err := k.find(word); err == nil {
			options = each.Map(a.liveNames(cmd.Context(), kind), func(name string) string { return prefix + name })
		}
		return withPrefix(options, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeNames offers what list returns, as a command's only argument.
func (a *app) completeNames(list func(ctx context.Context) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || a.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), lookupTimeout)
		defer cancel()
		return withPrefix(list(ctx), typed), cobra.ShellCompDirectiveNoFileComp
	}
}

func withPrefix(options []string, prefix string) []string {
	return slices.DeleteFunc(options, func(s string) bool { return !strings.HasPrefix(s, prefix) })
}
