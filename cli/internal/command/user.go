package command

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (a *app) user() *cobra.Command {
	return group("user", "Add, list, renew and revoke users", `
  skein user add ci --role planner > ci.config
  skein user list`, a.userAdd(), a.userList(), a.userRenew(), a.userRefresh(), a.userRevoke())
}

func (a *app) userAdd() *cobra.Command {
	var ttl duration
	var scope patterns
	var mayRunCode bool
	role := choice{allowed: []string{string(v1.RoleViewer), string(v1.RolePlanner), string(v1.RoleOperator), string(v1.RoleAdmin)}}
	cmd := newCommand("add NAME --role ROLE", `Add a user and print their config file

The file holds their credential and is printed only once. Each role includes
the ones before it: a viewer reads; a planner also plans, and dry-runs the code
that an operator has applied; an operator changes the fleet and so is root on
it; an admin also manages servers, users and snapshots.

A user with a scope sees and changes only the objects whose names match it,
and all that those own. An admin cannot have one.`, `
  skein user add ci --role planner --ttl 720h > ci.config
  skein user add shop --role operator --scope 'shop,shop-*' > shop.config`, between(1, 1), a.online(func(ctx context.Context, args []string) error {
		user, err := a.client.AddUser(ctx, v1.UserRequest{Name: args[0], Role: v1.Role(role.value), TTL: ttl.Duration, Scope: scope, MayRunCode: mayRunCode})
		if err != nil {
			return err
		}
		a.out.Printf("%s", user.Config)
		a.log.Printf("Added user %s as %s. The config file is a secret, and cannot be printed again.\n", user.Name, user.Role)
		return nil
	}))
	role.addTo(cmd, "role", "what the user may do")
	_ = cmd.MarkFlagRequired("role")
	cmd.Flags().Var(&ttl, "ttl", "how long the credential lasts; by default, until it is revoked")
	cmd.Flags().Var(&scope, "scope", "limit the user to the names that match these patterns")
	cmd.Flags().BoolVar(&mayRunCode, "may-run-code", false, "let a planner dry-run any code as root and read diffs, and so read the machines' Secrets")
	return cmd
}

// patterns is a list that keeps its empty entries, so that an unset variable is refused and grants nothing.
type patterns []string

func (*patterns) Type() string     { return "GLOB[,GLOB]" }
func (p *patterns) String() string { return strings.Join(*p, ",") }

func (p *patterns) Set(value string) error {
	for pattern := range strings.SplitSeq(value, ",") {
		if pattern = strings.TrimSpace(pattern); pattern == "" {
			return errors.New("a pattern is empty; give names such as shop-*, or leave the flag out for the whole cluster")
		}
		*p = append(*p, pattern)
	}
	return nil
}

func (a *app) userRenew() *cobra.Command {
	var ttl duration
	grace := duration{v1.Duration(24 * time.Hour)}
	cmd := newCommand("renew NAME", `Give a user a new credential, and print their config file

Their rights stay the same. The old credential works until the grace ends, so that
a pipeline can swap without a failed run. For one that has leaked, give --grace 0s.`, `
  skein user renew ci > ci.config`, between(1, 1), a.online(func(ctx context.Context, args []string) error {
		user, err := a.client.RenewUser(ctx, args[0], v1.RenewRequest{TTL: ttl.Duration, Grace: &grace.Duration})
		if err != nil {
			return withNearestOf(ctx, args[0], a.userNames, err)
		}
		old := "no longer works"
		if user.GraceUntil != nil {
			old = "works until " + user.GraceUntil.UTC().Format(time.RFC3339)
		}
		a.out.Printf("%s", user.Config)
		a.log.Printf("Renewed user %s. The old config %s. The new one is a secret, and cannot be printed again.\n", user.Name, old)
		return nil
	}))
	cmd.Flags().Var(&ttl, "ttl", "how long the new credential lasts; by default, as long as the last one did")
	cmd.Flags().Var(&grace, "grace", "how long the old credential goes on working")
	cmd.ValidArgsFunction = a.completeNames(a.userNames)
	return cmd
}

func (a *app) whoAmI() *cobra.Command {
	return a.reading(newCommand("whoami", "Show this config's user, role, scope and expiry", "  skein whoami", between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		user, err := a.client.WhoAmI(ctx)
		if err != nil {
			return err
		}
		return a.show(user, func() { view.User(a.out, user) })
	})))
}

func (a *app) userList() *cobra.Command {
	return a.reading(newCommand("list", "List users and their roles", "  skein user list", between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		users, err := a.client.Users(ctx)
		if err != nil {
			return err
		}
		return a.show(items(users), func() { view.Users(a.out, users, time.Now()) })
	})))
}

func (a *app) userNames(ctx context.Context) []string {
	users, _ := a.client.Users(ctx)
	return each.Map(users, func(u v1.User) string { return u.Name })
}

func (a *app) userRevoke() *cobra.Command {
	cmd := newCommand("revoke NAME", "End a user's access at once\n\nTheir open watches end too. The last admin cannot be revoked.", "  skein user revoke ci", between(1, 1), a.online(func(ctx context.Context, args []string) error {
		if err := a.confirm(ctx, "Revoke user %s?", args[0]); err != nil {
			return err
		}
		result, err := a.client.RevokeUser(ctx, args[0])
		if err != nil {
			return withNearestOf(ctx, args[0], a.userNames, err)
		}
		a.out.Printf("%s\n", cmp.Or(result.Message, "user "+args[0]+" revoked"))
		return nil
	}))
	cmd.ValidArgsFunction = a.completeNames(a.userNames)
	return a.asking(cmd)
}
