package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func (c cluster) effect(line string) (e v1.Effect) {
	c.t.Helper()
	c.Must(json.Unmarshal([]byte(c.MustSkein(strings.Fields(line+" --dry-run -o json")...)), &e))
	return e
}

// previews checks a dry run's counts, cost and waits.
func (c cluster) previews(line, want string) v1.Effect {
	c.t.Helper()
	e := c.effect(line)
	c.Must(equal(line, fmt.Sprintf("+%d -%d, $%v to $%v %v", e.Creates, len(e.Deletes), e.MonthlyCost.Before, e.MonthlyCost.After, e.WaitsFor), want))
	return e
}

func named(name string) *v1.Machine {
	m := &v1.Machine{}
	m.Name = name
	return m
}

func sized(o owner, plan string) string { return edit(o, "g6-nanode-1", "g6-standard-"+plan) }

func TestAPreviewStopsAtTheCanaryAndAgreesWithThePlan(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 3, Spec: budget(1, 0, "canary: 1")}
	c.Apply(sized(web, "1"), "--wait")
	file := c.WriteFile("web.yaml", sized(web, "4"))
	first := c.previews("apply -f "+file, "+1 -1, $36 to $72 [CanaryPaused]")
	c.skein("plan -f "+file, "1 machine: "+first.Deletes[0], "$36 → $72", "3 machines to replace", "$144 a month in the end")
	c.refused("apply --max-deletes 2 --dry-run -f "+file, "would delete or replace 3 machines")
	c.skein("apply --until canary -f " + file)
	c.awaitGone(named(first.Deletes[0]))

	c.previews("scale deployment/web --replicas 5", "+2 -0, $72 to $96 [CanaryPaused]")
	c.previews("rollout resume deployment/web", "+2 -2, $72 to $144 []")
	c.previews("cluster freeze", "+0 -0, $72 to $72 [Frozen]")
	c.skein("scale deployment/web --replicas 1 --dry-run", "completes revision 2, though nobody has approved")
	victim := c.previews("scale deployment/web --replicas 2", "+0 -1, $72 to $60 [CanaryPaused]")
	c.refused("standby --dry-run machine/"+victim.Deletes[0], "cannot spare")
	c.refused("scale deployment/web --replicas 2 -o json", "only with --dry-run")
	c.ledger(4, 1)

	scale := func(ctx context.Context) error {
		_, err := client.For[*v1.MachineDeployment](c.Client).Scale(ctx, "web", 2)
		return err
	}
	c.skein("protect machine/" + victim.Deletes[0])
	c.Must(equal("the stale confirmation", string(apierrors.ReasonForError(scale(client.IfEffect(c.Context(), victim.ID)))), v1.EffectChanged))
	c.refused("delete deployment/web --dry-run", "is protected")
	other, err := c.Client.Preview(c.Context(), scale)
	c.Must(err)
	c.Must(mentions(strings.Join(other.Notes, " "), "completes revision 2")) // The only other old machine is protected.
	c.Must(equal("the same victim", slices.Equal(other.Deletes, victim.Deletes), false))
	c.Must(scale(client.IfEffect(c.Context(), other.ID)))
	c.awaitGone(named(other.Deletes[0]))
	c.shows("status", "$60 a month")

	c.skein("unprotect machine/" + victim.Deletes[0])
	web.Replicas = 0
	c.Apply(sized(web, "2"), "--wait")
	c.skein("scale deployment/web --replicas 3 --dry-run", "completes revision 3, though nobody has approved")
}

func TestAConfirmationInAFreezeHoldsWhatFollowsIt(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(owner{Replicas: 2})
	c.skein("cluster freeze")
	e := c.previews("scale deployment/web --replicas 1", "+0 -0, $10 to $10 [Frozen]")
	c.skein("scale deployment/web --replicas 1 --dry-run", "`skein cluster resume`, in all: 1 machine to delete ("+e.Resumed.Delete[0])
	c.skein("protect machine/" + e.Resumed.Delete[0])
	_, err := client.For[*v1.MachineDeployment](c.Client).Scale(client.IfEffect(c.Context(), e.ID), "web", 1)
	c.Must(equal("the stale confirmation", string(apierrors.ReasonForError(err)), v1.EffectChanged))
}

func TestAnUndoIsPreviewedFromTheTemplatesAndAddsToTheHistory(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 1, Spec: budget(0, 1, "")}
	c.Apply(sized(web, "1"), "--wait", "--message", "The first")
	c.skein("replace --dry-run "+ref(c.Machines("")[0]), "An old machine goes first")
	c.skein("rollout pause deployment/web")
	c.skein("rollout restart deployment/web --dry-run", "Nothing will move", "is paused")
	web.Image = newImage
	c.Apply(sized(web, "1"))
	web.Value = "tags: [blue]"
	c.Apply(sized(web, "2"))
	paths := func(line string) (all []string) {
		for _, change := range c.effect(line).Changes {
			all = append(all, change.Path[strings.LastIndex(change.Path, ".")+1:])
		}
		return all
	}
	c.Must(equal("the undo's changes", fmt.Sprint(paths("rollout undo deployment/web --to-revision 2")), "[type]"))
	c.skein("rollout undo deployment/web --to-revision 2")
	c.Must(equal("the next undo's changes", fmt.Sprint(paths("rollout undo deployment/web --to-revision 1")), "[image]"))
	c.skein("rollout undo deployment/web --to-revision 2", "has the template of revision 2 already")
	c.skein("rollout undo deployment/web --to-revision 1")

	entries, err := client.For[*v1.MachineDeployment](c.Client).Revisions(c.Context(), "web")
	c.Must(err)
	var got []string
	for _, r := range entries {
		got = append(got, fmt.Sprintf("%d>%d%s", r.Number, r.ReturnsTo, r.Message))
	}
	c.Must(equal("the history", fmt.Sprint(got), "[1>0The first 2>0 3>0 4>2 5>1]"))
}

func TestAWaitingOrderShowsOnItsMachineAndARebootWaitsForService(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(owner{Replicas: 1, Spec: "health: {action: Report, replaceAfter: 2s}"})[0]
	remove := c.put("sick", m)
	c.says(ref(m), "CheckFailing")
	c.refused("reboot --force --wait "+ref(m), "has rebooted, but has not served")
	remove()

	c.skein("cluster freeze")
	c.skein("standby --force "+ref(m), "frozen")
	c.skein("replace " + ref(m))
	c.skein("reboot " + ref(m))
	c.says(ref(m), "Queued", "to be replaced", "to be rebooted", "to be drained for standby")
	c.Must(equal("the phase", c.machine(m.Name).Status.Phase, v1.PhaseRunning))
}
