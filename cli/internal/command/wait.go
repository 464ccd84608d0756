package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

const waitTimeout = v1.Duration(30 * time.Second)

func (a *app) waitFor() *cobra.Command {
	var what, selector string
	cmd := newCommand("wait KIND/NAME...|KIND -l SELECTOR --for WHAT", `Wait for a condition, a field's value, or a delete

WHAT is condition=TYPE[=STATUS], jsonpath={PATH}[=VALUE], create or delete. A
status that is older than the object's spec does not count. As with kubectl, it
gives up after 30s unless --timeout says otherwise.`, `
  skein wait deployment/web --for condition=Ready --timeout 20m
  skein wait deployment/web --for 'jsonpath={.status.readyReplicas}=3'
  skein wait machines -l skein.dev/deployment=old --for delete`, between(1, many), func(ctx context.Context, args []string) error {
		test, err := parseWait(what)
		if err != nil {
			return err
		}
		if err := a.connect(); err != nil {
			return err
		}
		refs, err := a.waitTargets(ctx, args, selector)
		if err != nil || len(refs) == 0 && what == "delete" {
			return err
		} else if len(refs) == 0 {
			return fmt.Errorf("nothing matches %s; see `skein get %s`", selector, args[0])
		}
		var g goal = testGoal{refs, what, test}
		if what == "delete" {
			g = newGoneGoal(refs)
		}
		a.timeout.Duration = cmp.Or(a.timeout.Duration, waitTimeout)
		if err := a.follow(ctx, g); err != nil {
			return err
		}
		for _, ref := range refs {
			a.out.Printf("%s condition met\n", ref)
		}
		return nil
	})
	cmd.Flags().StringVar(&what, "for", "", "`WHAT` to wait for")
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "wait for all of a kind that have these `labels` now")
	cmd.ValidArgsFunction = a.completeObjects(allKinds)
	return a.timed(cmd)
}

func (a *app) waitTargets(ctx context.Context, args []string, selector string) ([]v1.Ref, error) {
	if selector == "" {
		return allKinds.parse(args)
	}
	ref, err := parseGet(args)
	if err != nil || ref.Name != "" {
		return nil, cmp.Or(err, errors.New("give names or a selector, not both"))
	}
	list, err := a.objects(ref.Kind).List(ctx, client.Selector{Labels: selector})
	return each.Map(list.Items, v1.RefOf), err
}

// objectTest reports whether an object is as wanted, and says how it is.
type objectTest func(v1.Object) (met bool, found string, err error)

func parseWait(what string) (objectTest, error) {
	switch how, rest, _ := strings.Cut(what, "="); {
	case what == "create" || what == "delete":
		return func(v1.Object) (bool, string, error) { return true, "it exists", nil }, nil
	case how == "condition" && rest != "":
		kind, status, _ := strings.Cut(rest, "=")
		if status = cmp.Or(strings.ToLower(status), "true"); status != "true" && status != "false" {
			return nil, fmt.Errorf("--for: a condition is True or False, not %q", status)
		}
		return conditionTest(kind, status), nil
	case how == "jsonpath":
		end := strings.LastIndexByte(rest, '}') + 1
		more, want, exact := strings.Cut(rest[end:], "=")
		path, err := parseJSONPath(strings.Trim(rest[:end]+more, "'"))
		if err != nil {
			return nil, fmt.Errorf("--for: %w", err)
		}
		return func(o v1.Object) (bool, string, error) {
			value, err := evaluate(path, o)
			return exact && string(value) == want || !exact && len(value) > 0, fmt.Sprintf("the value is %.200q", value), err
		}, nil
	}
	return nil, errors.New("say what to wait for: --for condition=Ready, --for 'jsonpath={.status.phase}=Running', --for create or --for delete")
}

func conditionTest(kind, status string) objectTest {
	return func(o v1.Object) (bool, string, error) {
		conditions := view.KindOf(v1.RefOf(o).Kind).Conditions
		if conditions == nil {
			return false, "", fmt.Errorf("%s has no conditions; use --for jsonpath", v1.RefOf(o))
		}
		var present []string
		for _, c := range conditions(o) {
			if present = append(present, c.Type); strings.EqualFold(c.Type, kind) {
				return strings.EqualFold(string(c.Status), status), fmt.Sprintf("%s is %s (%s)", c.Type, c.Status, c.Reason), nil
			}
		}
		return false, fmt.Sprintf("it has no condition %s, only %s", kind, cmp.Or(strings.Join(present, ", "), "none yet")), nil
	}
}

// testGoal is reached when every object passes a test at once.
type testGoal struct {
	watched
	what string
	test objectTest
}

func (g testGoal) reached(seen mirror) (bool, error) {
	if ref, missing := each.Find(g.watched, func(ref v1.Ref) bool { return seen[ref] == nil }); missing && g.what != "create" {
		return false, fmt.Errorf("%s does not exist; check the name, or first use --for create", ref)
	}
	for _, ref := range g.watched {
		if met, _, err := g.look(seen[ref]); !met || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (g testGoal) look(o v1.Object) (bool, string, error) {
	if o == nil {
		return false, "it does not exist yet", nil
	}
	if owner, ok := o.(v1.Owner); ok && g.what != "create" && owner.OwnerStatus().ObservedGeneration < o.GetGeneration() {
		return false, "its status is older than its spec", nil
	}
	return g.test(o)
}

func (g testGoal) tasks(seen mirror, now time.Time) (tasks []terminal.Task) {
	for _, ref := range g.watched {
		if met, found, _ := g.look(seen[ref]); !met {
			tasks = append(tasks, terminal.Task{Name: ref.String(), Total: 1, Summary: found, Notes: notes(seen[ref], now)})
		}
	}
	return tasks
}
