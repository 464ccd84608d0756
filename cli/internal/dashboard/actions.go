package dashboard

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/live"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// order is one use of an action. Its object is nil for the cluster.
type order struct {
	client *client.Client
	state  *live.Snapshot
	object v1.Object
	// number is the replicas of a scale, or the revision of an undo.
	number int32
}

type action struct {
	name, label string
	// command is the equal command, with KIND/NAME and N to fill in.
	command string
	role    v1.Role
	// destructive ones may take instances out of service. Any effect that deletes one counts as such too.
	destructive bool
	// offered says when its button shows. Nil is always.
	offered func(order) bool
	// about explains an action whose purpose does not show in its effect on machines.
	about string
	// send makes one write, which is also what is previewed.
	send func(context.Context, order) (string, error)
}

func actionsOf(o v1.Object) []action {
	switch o.(type) {
	case nil:
		return clusterActions()
	case v1.Owner:
		return fleetActions()
	case *v1.Machine:
		return machineActions()
	case *v1.Job:
		return jobActions()
	}
	return nil
}

func fleetActions() []action {
	held := func(o order) bool {
		// During a freeze only the spec tells of a pause.
		if spec := o.object.(v1.Owner).RolloutSpec(); spec != nil && spec.Paused != nil && *spec.Paused {
			return true
		}
		s := o.object.(v1.Owner).OwnerStatus()
		return meta.IsStatusConditionTrue(s.Conditions, v1.ConditionPaused) || meta.IsStatusConditionFalse(s.Conditions, v1.ConditionProgressing) ||
			meta.IsStatusConditionTrue(s.Conditions, v1.ConditionReplacementStopped)
	}
	configured := func(o order) bool { return o.object.(v1.Owner).SetSpec().Template.Spec.Config != nil }
	converges := func(o order) bool { return o.object.(v1.Owner).SetSpec().Template.Spec.Converges() }
	const operator = v1.RoleOperator
	return []action{
		{"scale", "Scale", "scale KIND/NAME --replicas N", operator, false, func(o order) bool { return v1.AutoscaleOf(o.object.(v1.Owner)) == nil }, "", scale},
		{"pause", "Pause", "rollout pause KIND/NAME", operator, false, func(o order) bool { return !held(o) && o.object.(v1.Owner).RolloutSpec() != nil },
			"A pause holds the rollout. It does not hold scaling, or the replacement of unhealthy machines.", post(v1.ActionPause)},
		{"resume", "Resume", "rollout resume KIND/NAME", operator, true, held, "", post(v1.ActionResume)},
		{"restart", "Restart", "rollout restart KIND/NAME", operator, true, nil, "", post(v1.ActionRestart)},
		// Its buttons are in the history.
		{"undo", "Undo", "rollout undo KIND/NAME --to-revision N", operator, true, func(order) bool { return false }, "", post(v1.ActionUndo)},
		{"dry-run", "Dry run", "dry-run KIND/NAME", v1.RolePlanner, false, configured, "A dry run asks machines what their current bundle would change, and applies nothing.", startDryRun},
		{"converge", "Converge", "converge KIND/NAME", operator, false, converges, "", post(v1.ActionConverge)},
		{"reboot", "Reboot", "reboot KIND/NAME", operator, true, nil, "", post(v1.ActionReboot)},
		{"upgrade-agents", "Upgrade agents", "agents upgrade KIND/NAME", operator, false, nil, "", post(v1.ActionUpgradeAgents)},
		{"delete", "Delete", "delete KIND/NAME", operator, true, nil, "", remove},
	}
}

func machineActions() []action {
	spec := func(o order) v1.MachineSpec { return o.object.(*v1.Machine).Spec }
	const operator = v1.RoleOperator
	return []action{
		{"standby", "Standby", "standby KIND/NAME", operator, true, func(o order) bool { return !spec(o).Standby }, "", post(v1.ActionStandby)},
		{"activate", "Activate", "activate KIND/NAME", operator, false, func(o order) bool { return spec(o).Standby }, "", post(v1.ActionActivate)},
		{"protect", "Protect", "protect KIND/NAME", operator, false, func(o order) bool { return !spec(o).Protected }, "Skein does not remove a protected machine. Whatever needs to remove it waits.", protect(true)},
		{"unprotect", "Unprotect", "unprotect KIND/NAME", operator, false, func(o order) bool { return spec(o).Protected }, "", protect(false)},
		{"reboot", "Reboot", "reboot KIND/NAME", operator, true, nil, "", post(v1.ActionReboot)},
		{"replace", "Replace", "replace KIND/NAME", operator, true, nil, "", post(v1.ActionReplace)},
	}
}

func jobActions() []action {
	idle := func(o order) bool { return o.object.(*v1.Job).Status.Current == nil }
	return []action{{"run", "Run now", "job run KIND/NAME", v1.RoleOperator, false, idle, "This starts one run of the job's command. Its schedule stays as it is.", post(v1.ActionRun)}}
}

func clusterActions() []action {
	return []action{
		{"freeze", "Freeze", "cluster freeze", v1.RoleAdmin, false, func(o order) bool { return o.state.Cluster.Frozen == "" },
			"During a freeze, Skein changes nothing at Linode, sends agents no orders, and replaces no unhealthy machine.", operate(client.Freeze)},
		{"resume", "Resume", "cluster resume", v1.RoleAdmin, true, func(o order) bool { return o.state.Cluster.Frozen != "" }, "", operate(client.Resume)},
	}
}

func post(verb v1.Action) func(context.Context, order) (string, error) {
	return func(ctx context.Context, o order) (string, error) {
		result, err := objects(o.client, o.object).Act(ctx, o.object.GetName(), verb, v1.ActionRequest{ToRevision: int64(o.number)})
		for _, skipped := range first(result.Skipped, 5) {
			result.Message += "; skipped " + skipped
		}
		return result.Message, err
	}
}

func operate(op client.Operation) func(context.Context, order) (string, error) {
	return func(ctx context.Context, o order) (string, error) {
		result, err := o.client.Operate(ctx, op, v1.ClusterRequest{})
		return result.Message, err
	}
}

func protect(on bool) func(context.Context, order) (string, error) {
	return func(ctx context.Context, o order) (string, error) {
		_, err := objects(o.client, o.object).Patch(ctx, o.object.GetName(), map[string]map[string]bool{"spec": {"protected": on}})
		return v1.RefOf(o.object).String() + map[bool]string{true: " protected", false: " unprotected"}[on], err
	}
}

func scale(ctx context.Context, o order) (string, error) {
	_, err := objects(o.client, o.object).Scale(ctx, o.object.GetName(), o.number)
	return fmt.Sprintf("%s scaled to %d", v1.RefOf(o.object), o.number), err
}

func remove(ctx context.Context, o order) (string, error) {
	return v1.RefOf(o.object).String() + " is being deleted", objects(o.client, o.object).Delete(ctx, o.object.GetName(), client.DeleteOptions{})
}

func startDryRun(ctx context.Context, o order) (string, error) {
	ref := v1.RefOf(o.object)
	prefix := strings.TrimRight(fmt.Sprintf("%.40s", ref.Name), "-") + "-"
	_, err := client.For[*v1.ConfigRun](o.client).Create(ctx, &v1.ConfigRun{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}, Spec: v1.ConfigRunSpec{Target: ref}})
	return "A dry run of " + ref.String() + " has started", err
}
