package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func TestARolloutKeepsItsBudgetThroughSlowDeletesAndALeadersDeath(t *testing.T) {
	c := start(t, harness.Options{Servers: 3, Linode: linodesim.Options{DeleteTime: 500 * time.Millisecond}})
	web := owner{Replicas: 6, Spec: budget(2, 0, "")}
	c.settle(web)
	hold := c.Linode.Hold(linodesim.OpDelete, linodesim.AfterEffect)
	web.Image = newImage
	wait := c.Background(harness.Invocation{Args: []string{"apply", "-f", "-", "--wait"}, Stdin: web.String()})
	c.AwaitHold(hold)
	c.KillLeader()
	hold.Release()
	c.expect(wait(), 0, "is ready")
	c.ledger(12, 6)
	c.Must(c.holds(image, counts{newImage: 6})())
	c.expectBudget(6, 8)
}

func TestARolloutWithoutSurgeWaitsForMinReadySeconds(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 2, Spec: "minReadySeconds: 1, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}}"}
	c.settle(web)
	web.Image = newImage
	c.settle(web)
	c.expectBudget(1, 2)
	l := c.Linode.Ledger()
	if gap := c.written(l.Deletes[1].InstanceID, "drained").Sub(c.written(l.Creates[2].InstanceID, "served")); gap < 900*time.Millisecond {
		t.Errorf("the second machine drained %v after the first new one was ready", gap)
	}
}

func TestReapplyingOrRespellingAManifestRollsNothing(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 2}
	c.settle(web)
	c.StartServers(c.KillLeader())
	c.expect(c.TryApply(web.String(), "--wait"), 0, "unchanged")
	former := c.Apply(edit(web, "providerSpec", "providerConfig"), "--wait")
	c.Must(mentions(former.Stderr, "providerSpec"))
	c.Must(mentions(former.Stdout, "unchanged"))
	c.expect(c.TryApply(owner{Replicas: 2, Drain: "timeout: 60m, onTimeout: DeleteIfLost", Spec: budget(1, 0, "")}.String()), 0, "unchanged")

	c.Apply(edit(web, "template: {", "template: {metadata: {labels: {role: edge}}, "), "--wait")
	c.Must(equal("labelled machines", len(c.Machines("role=edge")), 2))
	c.ledger(2, 0)

	owned := c.machines(web)[0].Labels[v1.LabelSet]
	c.refused("scale machineset/"+owned+" --replicas 5", "machinedeployment/web")
	c.refused("delete machineset/"+owned, "machinedeployment/web")
	c.expect(c.TryApply(owner{Kind: set, Name: owned}.String()), 1, "spec", "machinedeployment/web")
	c.refused("rollout undo deployment/web --to-revision 9", "no revision 9")
}

func TestAClassRollsItsUsersAndUndoRestoresIt(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(owner{Replicas: 1, Class: "small"}.String()+owner{Name: "api", Replicas: 1, Class: "small"}.String()+class(oldImage), "--wait")
	c.refused("delete machineclass/small", "in use")
	c.expect(c.TryApply(strings.Replace(class(oldImage), "providerSpec", "providerConfig", 1)), 0, "unchanged", "providerSpec")
	c.Apply(class(newImage), "--wait")
	c.Must(c.holds(image, counts{newImage: 2})())
	c.skein("rollout history deployment/web", oldImage, newImage)

	c.skein("rollout undo deployment/web --wait", "until you apply them again")
	c.skein("scale deployment/web --replicas 2 --wait")
	c.Must(c.holds(image, counts{oldImage: 2, newImage: 1})())
	c.Apply(class(newImage), "--wait")
	c.Must(c.holds(image, counts{newImage: 3})())
	c.skein("rollout restart deployment/api --wait")
	c.ledger(9, 6)
}

func TestHistoryKeepsEveryEntryTenTemplatesAndNoEmptySet(t *testing.T) {
	c := start(t, harness.Options{})
	for i := range 12 {
		c.apply(owner{Value: fmt.Sprintf(`userData: "#!/bin/sh\necho %d"`, i)})
	}
	c.Must(equal("revisions", strings.Count(c.skein("rollout history deployment/web -o json"), `"revision"`), 12))
	c.refused("rollout undo deployment/web --to-revision 2", "only its last 10 templates")
	sets, err := client.For[*v1.MachineSet](c.Client).List(c.Context(), client.Selector{})
	c.Must(err)
	c.Must(equal("sets", len(sets.Items), 1))
}

func TestACanaryAndAPauseHoldARolloutAndGrowthUsesTheGoodRevision(t *testing.T) {
	c := start(t, harness.Options{})
	web := owner{Replicas: 3, Spec: budget(1, 0, "canary: 1")}
	c.settle(web)
	web.Image = newImage
	c.apply(web)
	c.says(web.ref(), "CanaryPaused", "skein rollout resume")
	c.rests(4, 1, 500*time.Millisecond)
	c.skein("scale deployment/web --replicas 4")
	c.eventually(c.holds(image, counts{oldImage: 3, newImage: 1}))
	c.shows("get deployment/web -o yaml", "availableReplicas: 4", "reason: CanaryPaused")
	c.skein("rollout resume deployment/web --wait")
	c.Must(c.holds(image, counts{newImage: 4})())

	c.skein("rollout pause deployment/web")
	c.apply(owner{Replicas: 4, Image: "linode/ubuntu24.04"})
	c.refused("rollout status deployment/web --timeout 1s", "paused", "skein rollout resume")
	c.ledger(8, 4)
	c.skein("rollout resume deployment/web --wait")
	c.ledger(12, 8)
	c.expectBudget(3, 5)
}

func TestABadRevisionStopsAtItsDeadlineAndANewOneTakesOver(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(owner{Replicas: 2})
	bad := owner{Replicas: 2, Image: brokenImage, Spec: "progressDeadline: 2s"}
	c.expect(c.TryApply(bad.String(), "--wait"), 1, "ProgressDeadlineExceeded", "AwaitingAgent")
	c.refused("rollout status deployment/web", "stalled")
	c.Must(c.holds(image, counts{oldImage: 2, brokenImage: 1})())
	c.settle(owner{Replicas: 2, Image: newImage})
	c.ledger(5, 3)
	c.Must(atMost("instances at once", c.Linode.Ledger().Peak, 3))
}

func TestAutoRollbackKeepsTheSurvivorsAndDoesNotTryAgain(t *testing.T) {
	c := start(t, harness.Options{})
	good := c.settle(owner{Replicas: 2})
	bad := owner{Replicas: 2, Image: brokenImage, Spec: "progressDeadline: 2s, strategy: {autoRollback: true}"}
	c.expect(c.TryApply(bad.String(), "--wait"), 1, "rolled back")
	c.rests(3, 1, 2500*time.Millisecond)
	for _, m := range good {
		c.instance(m)
	}
	c.refused("rollout status deployment/web", "rolled back")
	c.skein("rollout history deployment/web", brokenImage)
	c.skein("scale deployment/web --replicas 1 --wait")
}

func TestOnDeleteAndABareSetReplaceOnlyWhenAsked(t *testing.T) {
	c := start(t, harness.Options{})
	for i, o := range []owner{{Replicas: 2, Spec: "strategy: {type: OnDelete}"}, {Kind: set, Name: "bare", Replicas: 2}} {
		machines := c.settle(o)
		o.Image = newImage
		c.apply(o)
		c.says(o.ref(), "OnDelete", "2 machines on an earlier template")
		c.ledger(4*i+2, 2*i)
		c.skein("delete " + ref(machines[0]) + " --wait")
		c.skein("replace " + ref(machines[1]) + " --wait")
		c.Must(c.holds(image, counts{newImage: 2*i + 2})())
	}
}

func TestARepairedDrainReachesMachinesOfAnOldRevision(t *testing.T) {
	c := start(t, harness.Options{})
	m := c.settle(owner{Replicas: 1})[0]
	c.put("stuck", m)
	web := owner{Replicas: 1, Image: newImage}
	c.apply(web)
	c.says(ref(m), "DrainFailing")
	c.Apply(edit(web, "-e stuck", "-e jammed"), "--wait")
	c.ledger(2, 1)
	c.expectEveryDeleteDrained()
}

func TestARolloutCanBeScaledAndOvertakenMidway(t *testing.T) {
	c := start(t, harness.Options{})
	finish := c.put("busy", c.settle(owner{Replicas: 3})...)
	c.apply(owner{Replicas: 3, Image: newImage})
	c.says("deployment/web", "Draining")
	c.skein("scale deployment/web --replicas 4")
	c.eventually(c.holds(image, counts{oldImage: 3, newImage: 2}))
	c.apply(owner{Replicas: 4, Template: "failureDomain: us-sea"})
	finish()
	c.skein("rollout status deployment/web")
	c.Must(c.holds(region, counts{"us-sea": 4})())
	c.Must(atMost("instances at once", c.Linode.Ledger().Peak, 5))
}
