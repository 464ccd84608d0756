package control

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

// The actions that are commands of their own.
var (
	Ledger = Action{"ledger", "", "Show the instances that the simulated Linode really holds", describeLedger}
	Load   = Action{"load", "NUMBER|NaN|empty|down", "Set what the sandbox's stand-in for Prometheus answers, and show its URL", setLoad}
)

// Action is a one-off change to a running sandbox.
type Action struct {
	Name   string
	Target string // what its argument names; empty if it takes none
	Help   string
	do     doFunc
}

type doFunc func(ctx context.Context, r *rig.Rig, target string) (report string, err error)

// Actions lists the changes that `skein-sandbox fault` offers.
func Actions() []Action {
	const instance = "INSTANCE"
	return []Action{
		{"clear", "", "End every API fault", clearFaults},
		{"delete", instance, "Delete an instance behind Skein's back",
			onInstance("Deleted", func(r *rig.Rig, id int) error { return r.Linode.DeleteInstance(id) })},
		{"untag", instance, "Remove all tags from an instance",
			onInstance("Untagged", func(r *rig.Rig, id int) error { return r.Linode.SetTags(id) })},
		{"power-off", instance, "Power an instance off",
			onInstance("Powered off", func(r *rig.Rig, id int) error { return r.Linode.SetStatus(id, linodesim.StatusOffline) })},
		{"power-on", instance, "Power an instance on, ending any maintenance", onInstance("Powered on", maintain("", linodesim.StatusRunning))},
		{"maintenance", instance, "Stop an instance for host maintenance", onInstance("Began maintenance of", maintain(linodesim.MaintenanceStarted, "stopped"))},
		{"kill-agent", instance, "Kill an instance's agent",
			onInstance("Killed the agent of", onAgent(func(a *rig.Agent) error { a.Kill(); return nil }))},
		{"start-agent", instance, "Start an instance's agent again", onInstance("Started the agent of", onAgent((*rig.Agent).Start))},
		{"nodes-down", "", "Fail the NodeBalancer's check for every node that is added from now on", newNodes(linodesim.NodeDown, "New nodes are DOWN. End it with: skein-sandbox fault nodes-up")},
		{"nodes-up", "", "End nodes-down", newNodes("", "The NodeBalancers' checks decide again.")},
		{"add-instance", "TAG", "Add a tagged instance that Skein did not create", addInstance},
		{"kill-server", "NAME|leader", "Kill a server with SIGKILL", killServer},
		{"start-server", "NAME", "Start a killed server again", startServer},
	}
}

func perform(ctx context.Context, r *rig.Rig, request Request) (string, error) {
	if f := request.Fault; f != nil {
		if err := f.Validate(); err != nil {
			return "", err
		}
		r.Linode.Inject(*f)
		return fmt.Sprintf("Injected %s. End it with: skein-sandbox fault clear", f.Kind), nil
	}
	if action, ok := each.Find(append(Actions(), Ledger, Load), func(a Action) bool { return a.Name == request.Action }); ok {
		return action.do(ctx, r, request.Target)
	}
	return "", fmt.Errorf("unknown action %q", request.Action)
}

func setLoad(_ context.Context, r *rig.Rig, load string) (string, error) {
	return fmt.Sprintf("The load is %s, for any query of a prometheus metric with url: %s", load, r.LoadURL), r.Load.Set(load)
}

func clearFaults(_ context.Context, r *rig.Rig, _ string) (string, error) {
	r.Linode.ClearFaults()
	return "Ended every API fault.", nil
}

func newNodes(status, report string) doFunc {
	return func(_ context.Context, r *rig.Rig, _ string) (string, error) {
		r.Linode.SetNewNodeStatus(status)
		return report, nil
	}
}

func addInstance(_ context.Context, r *rig.Rig, tag string) (string, error) {
	return fmt.Sprintf("Added linode://%d.", r.Linode.AddInstance(linodesim.Instance{Tags: []string{tag}}).ID), nil
}

// maintain sets the status of an instance's maintenance, and then its own.
func maintain(maintenance, status string) func(*rig.Rig, int) error {
	return func(r *rig.Rig, id int) error {
		return cmp.Or(r.Linode.SetMaintenance(id, maintenance), r.Linode.SetStatus(id, status))
	}
}

func onInstance(done string, change func(*rig.Rig, int) error) doFunc {
	return func(_ context.Context, r *rig.Rig, target string) (string, error) {
		in, err := findInstance(r.Linode.Instances(), target)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%s %s (linode://%d).", done, in.Label, in.ID), change(r, in.ID)
	}
}

func onAgent(change func(*rig.Agent) error) func(*rig.Rig, int) error {
	return func(r *rig.Rig, id int) error {
		if a := r.Agent(id); a != nil {
			return change(a)
		}
		return fmt.Errorf("instance %d has no agent", id)
	}
}

// findInstance takes an id, a label, or a machine's name, which starts the label.
func findInstance(all []linodesim.Instance, target string) (linodesim.Instance, error) {
	name := strings.TrimPrefix(strings.TrimPrefix(target, "linode://"), "machine/")
	var matches []linodesim.Instance
	for _, in := range all {
		if name == strconv.Itoa(in.ID) || name == in.Label {
			return in, nil
		}
		if strings.HasPrefix(in.Label, name+"-") {
			matches = append(matches, in)
		}
	}
	if len(matches) != 1 {
		return linodesim.Instance{}, fmt.Errorf("%d instances match %q: pick an id from `skein-sandbox ledger`", len(matches), target)
	}
	return matches[0], nil
}

func findServer(ctx context.Context, r *rig.Rig, name string) (*rig.Server, error) {
	if name == "leader" {
		return r.WaitLeader(ctx)
	}
	if s := r.Server(name); s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("there is no server %q: see `skein cluster status`", name)
}

func killServer(ctx context.Context, r *rig.Rig, name string) (string, error) {
	s, err := findServer(ctx, r, name)
	if err != nil {
		return "", err
	}
	s.Kill()
	return fmt.Sprintf("Killed %[1]s. Bring it back with: skein-sandbox fault start-server %[1]s", s.Name), nil
}

func startServer(ctx context.Context, r *rig.Rig, name string) (string, error) {
	s, err := findServer(ctx, r, name)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Started %s.", s.Name), s.Start(ctx)
}

func describeLedger(_ context.Context, r *rig.Rig, _ string) (string, error) {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "ID\tLABEL\tSTATUS\tREGION\tADDRESS\tTAGS")
	for _, in := range r.Linode.Instances() {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\n", in.ID, in.Label, in.Status, in.Region, in.PublicIPv4, text.Line(strings.Join(in.Tags, ","), 200))
	}
	_ = table.Flush() // a Builder cannot fail
	l := r.Linode.Ledger()
	fmt.Fprintf(&out, "\n%d created, %d deleted, at most %d at once; %d API calls, %d of them rate limited",
		len(l.Creates), len(l.Deletes), l.Peak, len(l.Calls), l.RateLimited)
	return out.String(), nil
}
