package fleet

import (
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

func (c cluster) tag() string {
	status, err := c.Status(c.Context())
	c.Must(err)
	return status.Tag
}

func TestLyingCreatesMakeOneInstanceEach(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.Linode.AddInstance(linodesim.Instance{Label: "web-other", Image: newImage, Tags: []string{"skein-0123456789ab"}})
		c.Linode.Inject(linodesim.Fault{Kind: linodesim.Lying, Hit: 3, OutOf: 4})
		c.settle(owner{Kind: set, Replicas: 16})
		c.ledger(16, 0)
		c.skein("delete machineset/web --wait")
		c.ledger(16, 16)
		c.Must(c.holds(image, counts{newImage: 1})())
	})
}

func TestACreateSurvivesItsLeaderAtAnyMoment(t *testing.T) {
	underBothAnswers(t, harness.Options{Servers: 3}, func(c cluster) {
		for i, moment := range []linodesim.Moment{linodesim.BeforeEffect, linodesim.AfterEffect} {
			web := owner{Kind: set, Replicas: i + 1}
			hold := c.Linode.Hold(linodesim.OpCreate, moment)
			c.apply(web)
			c.AwaitHold(hold)
			c.failOver()
			c.settle(web)
			hold.Release()
			c.rests(i+1, 0, 500*time.Millisecond)
		}
	})
}

func TestALateInstanceIsDeletedAndAStrayIsOnlyReported(t *testing.T) {
	underBothAnswers(t, harness.Options{Heartbeat: 300 * time.Millisecond}, func(c cluster) {
		stray := c.Linode.AddInstance(linodesim.Instance{Image: newImage, Tags: []string{c.tag()}})
		c.Linode.AddInstance(linodesim.Instance{Label: "lookalike", Image: newImage, Tags: []string{c.tag() + "-backup"}})
		hold := c.Linode.Hold(linodesim.OpCreate, linodesim.BeforeEffect)
		c.apply(owner{Kind: set, Replicas: 1})
		c.AwaitHold(hold)
		c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage, Op: linodesim.OpCreate, Skip: 1})
		c.skein("delete machineset/web")
		c.StartServers(c.KillLeader())
		c.shows("get machineset/web", "not found")

		hold.Release()
		c.awaitEvent("LateInstance", "is being deleted")
		c.eventually(c.LedgerIs(1, 1))
		c.eventually(c.holds(image, counts{newImage: 2}))
		c.awaitEvent("StrayInstance", fmt.Sprint(stray.ID))
		c.Must(equal("lookalike is a stray", strings.Contains(c.skein("cluster strays", stray.Label), "lookalike"), false))
	})
}

func TestTwoClustersWithEqualNamesShareAnAccount(t *testing.T) {
	c := start(t, harness.Options{})
	other := cluster{harness.Start(t, harness.Options{Heartbeat: time.Second}), t}
	account := httptest.NewServer(c.Linode)
	t.Cleanup(account.Close)
	server := other.Servers()[0]
	other.StopServers(server)
	other.LinodeURL, other.TokenFile = account.URL, c.TokenFile
	c.Must(server.WriteConfig())
	other.StartServers(server)

	web := owner{Kind: set, Replicas: 2}
	ours := c.settle(web)
	other.settle(web)
	other.refused(fmt.Sprintf("adopt linode://%d --into machineset/web", ours[0].Status.Instance.ID), "another cluster")
	other.skein("delete machineset/web --wait")
	c.awaitCalls(linodesim.OpList, 3)
	c.ledger(4, 2)
	for _, m := range ours {
		c.instance(m)
	}
}

func TestAFleetOfSeveralPagesRestsEvenIfAPageFails(t *testing.T) {
	underBothAnswers(t, harness.Options{}, func(c cluster) {
		c.apply(owner{Kind: set, Replicas: 600, Image: brokenImage})
		c.eventually(c.LedgerIs(600, 0))
		c.awaitCalls(linodesim.OpList, 4)

		end := c.Linode.Inject(linodesim.Fault{Kind: linodesim.BadGateway, Op: linodesim.OpList, Page: 2})
		before := c.Linode.Ledger()
		c.says("machineset/web", "LinodeOutage", "listing the instances")
		end()
		c.awaitCalls(linodesim.OpList, 4)
		after := c.Linode.Ledger()
		c.ledger(600, 0)
		c.Must(equal("calls other than listings", len(after.Calls)-after.Count(linodesim.OpList), len(before.Calls)-before.Count(linodesim.OpList)))
	})
}

func TestCreatesKeepToTheRateLimitAndCostFewCalls(t *testing.T) {
	limits := linodesim.Limits{Create: linodesim.Limit{Calls: 15, Window: time.Second}}
	underBothAnswers(t, harness.Options{Inventory: time.Minute, Linode: linodesim.Options{Limits: limits}}, func(c cluster) {
		const n = 50
		// Checking a new template costs a few calls, however many machines it has.
		c.apply(owner{Kind: set, Image: brokenImage})
		c.apply(owner{Kind: set, Name: "small"})
		checks := len(c.Linode.Ledger().Calls)
		c.skein(fmt.Sprint("scale machineset/web --replicas ", n))
		c.skein("scale machineset/small --replicas 1")
		c.eventually(c.LedgerIs(n+1, 0))
		c.skein("rollout status machineset/small")
		made := c.Linode.Ledger()
		c.Must(atMost("429s", made.RateLimited, 2))
		c.Must(atMost("calls for the creates", len(made.Calls)-checks, n*12/10))

		c.skein("delete machineset/web --wait")
		c.ledger(n+1, n)
		c.Must(atMost("calls for the deletes", len(c.Linode.Ledger().Calls)-len(made.Calls), n*22/10))
	})
}

func TestALargeSetDoesNotStarveASmallOne(t *testing.T) {
	limits := linodesim.Limits{Create: linodesim.Limit{Calls: 4, Window: time.Second}}
	c := start(t, harness.Options{Linode: linodesim.Options{Limits: limits}})
	c.Apply(owner{Name: "large", Replicas: 100, Image: brokenImage}.String() + owner{Replicas: 2}.String())
	c.skein("rollout status deployment/web")
	first := slices.IndexFunc(c.Linode.Ledger().Creates, func(made linodesim.Change) bool { return made.Image == oldImage })
	c.Must(atMost("creates before the small set's first", first, 8))
}

func TestEachRefusalShowsLinodesReason(t *testing.T) {
	underBothAnswers(t, harness.Options{Heartbeat: 500 * time.Millisecond}, func(c cluster) {
		web := owner{Kind: set}
		c.apply(web)
		refuse := func(reason string, begin func() (end func())) {
			c.t.Helper()
			end := begin()
			web.Replicas++
			c.apply(web)
			c.says("machineset/web", reason)
			c.shows("get machines -o yaml", "reason: "+reason+` status: "False" type: InstanceRunning`)
			end()
			c.settle(web)
		}
		for kind, reason := range map[linodesim.Kind]string{
			linodesim.NoCapacity: "NoCapacity", linodesim.AccountLimit: "AccountLimit",
			linodesim.Unauthorized: "BadToken", linodesim.Outage: "LinodeOutage",
		} {
			refuse(reason, func() func() { return c.Linode.Inject(linodesim.Fault{Kind: kind, Op: linodesim.OpCreate}) })
		}
		refuse("MissingScope", func() func() {
			return c.useToken(linodesim.Credential{Token: "reader", Scopes: []string{"linodes:read_only"}})
		})
		web.Name, web.Replicas, web.Value = "walled", 1, "firewallID: 7"
		// An apply that cannot check the firewall goes ahead.
		defer c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage, Op: linodesim.OpFirewall})()
		c.apply(web)
		c.says(web.ref(), "InvalidField", "firewall")
		c.Linode.AddFirewall(7)
		c.settle(web)
		c.ledger(6, 0)
	})
}

// useToken replaces the token file, and returns the function that puts the old one back.
func (c cluster) useToken(credential linodesim.Credential) (restore func()) {
	old, err := os.ReadFile(c.TokenFile)
	c.Must(err)
	write := func(token []byte) {
		c.Must(os.WriteFile(c.TokenFile+".new", token, 0o600))
		c.Must(os.Rename(c.TokenFile+".new", c.TokenFile))
	}
	c.Linode.AddToken(credential)
	write([]byte(credential.Token + "\n"))
	return func() { write(old) }
}

func TestANewTokenWorksAtOnceUnlessItIsAnotherAccounts(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(owner{Replicas: 1})
	for i, credential := range []linodesim.Credential{{Token: "rotated"}, {Token: "colleague", UserID: 2002}} {
		old, err := os.ReadFile(c.TokenFile)
		c.Must(err)
		c.useToken(credential)
		c.Linode.RevokeToken(strings.TrimSpace(string(old)))
		c.settle(owner{Replicas: i + 2})
	}

	restore := c.useToken(linodesim.Credential{Token: "stranger", UserID: 3003, Account: "other"})
	c.apply(owner{Replicas: 4})
	c.shows("cluster status", "frozen", "another account")
	c.says("deployment/web", "Frozen", "cluster resume")
	c.rests(3, 0, time.Second)
	restore()
	c.skein("cluster resume")
	c.skein("rollout status deployment/web")
	c.ledger(4, 0)
}

func TestOnlyA404MakesAnInstanceGone(t *testing.T) {
	c := start(t, harness.Options{Inventory: 500 * time.Millisecond})
	web := owner{Replicas: 2}
	machines := c.settle(web)
	for _, fault := range []struct {
		kind linodesim.Kind
		says string
	}{{linodesim.Unauthorized, "Invalid Token"}, {linodesim.BadGateway, "502"}, {linodesim.Throttled, ""}, {linodesim.Outage, "Service unavailable"}} {
		end := c.Linode.Inject(linodesim.Fault{Kind: fault.kind})
		c.awaitCalls(linodesim.OpList, 2)
		c.says("deployment/web", fault.says)
		end()
	}
	c.ledger(2, 0)

	end := c.Linode.Inject(linodesim.Fault{Kind: linodesim.ServerError, Op: linodesim.OpGet})
	c.Must(c.Linode.DeleteInstance(machines[0].Status.Instance.ID))
	c.awaitCalls(linodesim.OpGet, 2)
	c.ledger(2, 0)
	end()
	c.awaitGone(machines[0])
	c.awaitEvent("DrainWaived", "the instance is gone")

	untagged := machines[1]
	c.Must(c.Linode.SetTags(untagged.Status.Instance.ID))
	c.says(ref(untagged), "Untagged", "put the tag back")
	c.skein("delete deployment/web")
	c.eventually(c.holds(image, counts{oldImage: 1}))
	c.awaitCalls(linodesim.OpList, 2)
	c.instance(untagged)
	c.Must(c.Linode.SetTags(untagged.Status.Instance.ID, c.tag()))
	c.awaitGone(untagged)
}

func TestFailedStartsSlowAndThenStopCreatesAcrossAFailover(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 300 * time.Millisecond})
	web := owner{Kind: set, Replicas: 2, Image: brokenImage, Spec: "health: {startupTimeout: 1s}"}
	c.apply(web)
	c.says(web.ref(), "CreatesSlowed", "2 rounds")
	c.StartServers(c.KillLeader())
	c.refused("rollout status machineset/web", "CreatesStopped", "4 rounds", "skein rollout resume machineset/web")
	c.eventually(c.holds(image, counts{}))
	c.awaitEvent("DrainWaived", "never enrolled")
	made := len(c.Linode.Ledger().Creates)
	c.Must(atMost("creates", made, 6))
	c.StartServers(c.KillLeader())
	c.rests(made, made, 1500*time.Millisecond)

	c.BootOnly(nil)
	web.Spec = ""
	c.apply(web)
	c.skein("rollout resume machineset/web --wait")
}
