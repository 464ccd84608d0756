package upkeep

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/turn"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) *metav1.MicroTime { return plan.Stamp(now.Add(-d)) }

// fleet has the serving machines a, b and c, which are 1, 2 and 3 hours old and have agent 1.0.0.
func fleet(policy v1.Upkeep) *roster.Roster {
	offer := func() plan.Offer { return plan.Offer{Version: "2.0.0", Digests: map[string]string{"deb-amd64": "sum"}} }
	w := plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second, Agents: offer}, now, rand.New(rand.NewPCG(1, 1)))
	w.TermStart = now.Add(-24 * time.Hour)
	owner := &v1.MachineDeployment{}
	owner.Spec.Upkeep, owner.Spec.Health.ReplaceAfter = &policy, v1.Duration(5*time.Minute)
	r := &roster.Roster{World: w, Owner: owner, Spec: owner.SetSpec(), Status: &owner.Status, Budget: roster.Budget{Surge: 1}, Room: 100}
	for i, name := range []string{"a", "b", "c"} {
		m := &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now.Add(-time.Duration(i+1) * time.Hour))}}
		m.Spec.ProviderSpec.Value = &v1.Linode{}
		m.Status = v1.MachineStatus{Instance: v1.InstanceStatus{State: "running"}, StartedAt: ago(time.Hour), ReadySince: ago(time.Hour), Agent: &v1.AgentStatus{Version: "1.0.0", Upkeep: true, Package: "deb-amd64"}}
		r.Members = append(r.Members, &roster.Member{Machine: m, Domain: &roster.Domain{Listed: true}, Available: true})
	}
	return r
}

func reasons(waits reason.Waits) (words []string) {
	for _, w := range waits {
		words = append(words, w.Reason)
	}
	return words
}

func TestSurvey(t *testing.T) {
	var (
		life     = v1.Upkeep{MaxLifetime: v1.Duration(2 * time.Hour)}
		auto     = v1.Upkeep{Agent: v1.AgentAuto}
		required = v1.Upkeep{Reboot: v1.RebootWhenRequired}
		shut     = v1.Upkeep{Agent: v1.AgentAuto, Windows: []v1.Window{{Cron: "0 2 * * *", For: v1.Duration(time.Hour)}}}
	)
	type r = *roster.Roster
	type m = *roster.Member
	for name, c := range map[string]struct {
		policy v1.Upkeep
		edit   func(r r, c m)
		want   string
	}{
		"no policy":                {v1.Upkeep{}, func(_ r, c m) { c.Status.Upkeep.RebootRequired = true }, ""},
		"the oldest expires first": {life, func(r, m) {}, "c:Expiry Expired"},
		"as many as may surge":     {life, func(r r, _ m) { r.Budget.Surge = 5 }, "b:Expiry c:Expiry Expired"},
		"or as may be missing":     {life, func(r r, _ m) { r.Budget = roster.Budget{Unavailable: 2} }, "b:Expiry c:Expiry Expired"},
		"protected":                {life, func(_ r, c m) { c.Spec.Protected = true }, "b:Expiry Protected Expired"},
		"ill":                      {life, func(_ r, c m) { c.Status.ReadySince = nil }, "b:Expiry UpkeepHeld Expired"},
		"leaving":                  {life, func(_ r, c m) { c.Status.Removal = &v1.Removal{} }, "b:Expiry Expired"},
		"the expired get no more":  {life, func(r r, _ m) { r.Spec.Upkeep.Agent = v1.AgentAuto }, "a:AgentUpgrade c:Expiry Expired"},
		"paused":                   {life, func(r r, _ m) { r.Owner.RolloutSpec().Paused = new(true) }, "UpkeepHeld"},
		"a rollout":                {life, func(_ r, c m) { c.NeedsUpdate = true }, "UpkeepHeld"},
		"a later agent stays":      {auto, func(_ r, c m) { c.Status.Agent.Version = "2.0.1" }, "a:AgentUpgrade b:AgentUpgrade"},
		"a stand-in":               {auto, func(_ r, c m) { c.StandIn = true }, "a:AgentUpgrade b:AgentUpgrade"},
		"an old agent":             {auto, func(_ r, c m) { c.Status.Agent.Upkeep = false }, "a:AgentUpgrade b:AgentUpgrade"},
		"no package":               {auto, func(_ r, c m) { c.Status.Agent.Package = "rpm-arm64" }, "a:AgentUpgrade b:AgentUpgrade NoAgentPackage"},
		"stopped":                  {auto, func(r r, _ m) { r.Status.UpgradeStop = &v1.UpgradeStop{} }, ""},
		"required":                 {required, func(_ r, c m) { c.Status.Upkeep.RebootRequired = true }, "c:Reboot"},
		"required again":           {required, func(_ r, c m) { c.Status.Upkeep = v1.MachineUpkeep{RebootRequired: true, JustRebooted: true} }, "RebootFutile"},
		"orders ignore windows":    {shut, func(_ r, c m) { c.Status.Upkeep.RebootOrdered, c.Spec.Protected = true, true }, "c:Reboot Protected WindowShut"},
		"untagged":                 {required, func(_ r, c m) { c.Status.Upkeep.RebootOrdered, c.Status.Instance.Untagged = true, true }, "Untagged"},
	} {
		r := fleet(c.policy)
		c.edit(r, r.Members[2])
		agenda := Survey(r, []*turn.Kind{Upgrade, Reboot}, false)
		var got []string
		for m, chore := range agenda.Chores {
			got = append(got, m.Name+":"+string(chore))
		}
		slices.Sort(got)
		if said := strings.Join(append(got, reasons(agenda.Waits)...), " "); said != c.want {
			t.Errorf("%s: got %q, want %q", name, said, c.want)
		}
	}
	if braked := Survey(fleet(life), []*turn.Kind{Upgrade, Reboot}, true); len(braked.Chores) > 0 || !braked.WakeAt.Equal(now.Add(time.Hour)) {
		t.Errorf("under the brake: %v, and a wake at %s", braked.Chores, braked.WakeAt)
	}
}

func TestADailyWindowOpensOnceWhenTheClocksChange(t *testing.T) {
	windows := []v1.Window{{Cron: "30 2 * * *", TimeZone: "Europe/Berlin", For: v1.Duration(10 * time.Minute)}, {Cron: "0 0 1 1 *", For: 1}}
	for _, day := range []time.Time{time.Date(2026, 3, 28, 12, 0, 0, 0, time.UTC), time.Date(2026, 10, 24, 12, 0, 0, 0, time.UTC)} {
		var total time.Duration
		for at := day; at.Before(day.Add(24 * time.Hour)); {
			open, until := windowAt(windows, at)
			if !until.After(at) {
				t.Fatalf("at %s, the next change is at %s", at, until)
			}
			if open {
				total += until.Sub(at)
			}
			at = until
		}
		if total != 10*time.Minute {
			t.Errorf("in the night after %s it is open for %s", day, total)
		}
	}
}

func TestOlder(t *testing.T) {
	rising := []string{"0.0.0-dev", "0.0.0+9.gfff", "0.0.0+10.gaaa", "1.2.0-rc1", "1.2.0", "1.2.0+3.gabc", "1.10.0"}
	for i, a := range rising {
		for j, b := range rising {
			if plan.Older(a, b) != (i < j) {
				t.Errorf("older(%s, %s) is %t", a, b, i >= j)
			}
		}
		if plan.Older(a, "unknown") || plan.Older("", a) {
			t.Errorf("%s is ordered against what is no version", a)
		}
	}
}

func TestAFailureStopsTheUpgradeUntilALaterAgentIsOffered(t *testing.T) {
	r := fleet(v1.Upkeep{})
	r.Members[0].Status.Upkeep.Turn = &v1.UpkeepTurn{Version: "2.0.0", Failure: "it crashed"}
	r.Members[1].Status.Upkeep.UpgradeOrdered = true
	s := JudgeUpgrades(r)
	if s.Stop == nil || !strings.Contains(s.Stop.Message, "at a: it crashed") || len(s.Edits) != 2 ||
		slices.ContainsFunc(s.Edits, func(e roster.Edit) bool { return e.To.Status.Upkeep != v1.MachineUpkeep{} }) {
		t.Errorf("got %+v", s)
	}
	// The leader offers 2.0.0.
	for version, holds := range map[string]bool{"1.5.0": false, "2.0.0": true, "2.1.0": true} {
		r := fleet(v1.Upkeep{})
		if r.Status.UpgradeStop = (&v1.UpgradeStop{Version: version}); (JudgeUpgrades(r).Stop != nil) != holds {
			t.Errorf("the stop of %s holds: %t", version, !holds)
		}
	}
}

func TestAdvance(t *testing.T) {
	type p = *plan.Step
	type turn = *v1.UpkeepTurn
	asked := func(d time.Duration, then func(p, turn)) func(p, turn) {
		return func(p p, t turn) {
			t.AskedAt, t.Boot, p.Seen.RebootAt, p.M.Status.ReadySince = ago(d), "first", now.Add(-d), nil
			then(p, t)
		}
	}
	upgrade := func(failure string, then func(p, turn)) func(p, turn) {
		return func(p p, t turn) {
			t.Chore, p.Seen.Report.Upkeep.Upgraded, p.Seen.Report.Upkeep.Failure = v1.ChoreUpgrade, orders.UpgradeID(t), failure
			then(p, t)
		}
	}
	nothing := func(p, turn) {}
	for name, c := range map[string]struct {
		edit func(p, turn)
		want string
	}{
		"draining":                    {nothing, "[] [Rebooting]"},
		"drained":                     {func(p p, _ turn) { p.M.Status.Drain = &v1.DrainStatus{AcknowledgedAt: ago(0)} }, "[reboot] [Rebooting]"},
		"forced":                      {func(_ p, t turn) { t.Force = true }, "[reboot] [Rebooting]"},
		"forced before it is heard":   {func(p p, t turn) { t.Force, p.Seen.Report = true, nil }, "[] [Rebooting]"},
		"just asked":                  {asked(time.Minute, nothing), "[] [Rebooting]"},
		"refused":                     {asked(time.Minute, func(p p, _ turn) { p.Seen.RebootAt = time.Time{} }), "[reboot] [Rebooting]"},
		"asked by another leader":     {asked(time.Hour, func(p p, _ turn) { p.Seen.RebootAt, p.TermStart = time.Time{}, now }), "[] [Rebooting]"},
		"outlived":                    {asked(3*time.Minute, nothing), "[reboot] [Rebooting]"},
		"outlived, and Linode unseen": {asked(3*time.Minute, func(p p, _ turn) { p.Seen.InstanceAt = time.Time{} }), "[get] [Rebooting]"},
		"outlived, and Linode busy":   {asked(3*time.Minute, func(p p, _ turn) { p.M.Status.Instance.State = "rebooting" }), "[] [Rebooting]"},
		"outlived, and untagged":      {asked(3*time.Minute, func(p p, _ turn) { p.M.Status.Instance.Untagged = true }), "[] [Rebooting]"},
		"away":                        {asked(time.Hour, func(p p, _ turn) { p.Seen.HeardAt = time.Time{} }), "[] [RebootOverdue]"},
		"cancelled":                   {asked(3*time.Minute, func(_ p, t turn) { t.Cancelled = true }), "[] [Rebooting]"},
		"cancelled and overdue":       {asked(time.Hour, func(_ p, t turn) { t.Cancelled = true }), "over"},
		"back and unready":            {asked(time.Hour, func(p p, _ turn) { p.Seen.Report.Upkeep.Boot = "second" }), "[] [RebootOverdue]"},
		"back and serving":            {asked(time.Hour, func(p p, _ turn) { p.Seen.Report.Upkeep.Boot, p.M.Status.ReadySince = "second", ago(0) }), "over"},
		"upgraded":                    {upgrade("", nothing), "over"},
		"undone":                      {upgrade("it crashed", nothing), "[] [UpgradeFailed]"},
		"another try's outcome":       {upgrade("it crashed", func(_ p, t turn) { t.Since = *ago(time.Minute) }), "[] [UpgradingAgent]"},
		"no outcome":                  {upgrade("", func(_ p, t turn) { t.Since = *ago(13 * time.Minute) }), "[] [UpgradeFailed]"},
		"upgraded and unready":        {upgrade("", func(p p, t turn) { t.BackAt, t.Failure, p.M.Status.ReadySince = ago(time.Minute), "", nil }), "[] [UpgradingAgent]"},
	} {
		r := fleet(v1.Upkeep{})
		step := &plan.Step{World: r.World, Owner: r.Owner, M: r.Members[0].Machine, Seen: &plan.Seen{
			HeardAt: now, InstanceAt: now, Report: &agentproto.Report{Upkeep: &agentproto.UpkeepReport{Boot: "first"}},
		}}
		step.M.Status.Upkeep.Turn = &v1.UpkeepTurn{Chore: v1.ChoreReboot, Since: *ago(time.Hour)}
		c.edit(step, step.M.Status.Upkeep.Turn)
		Observe(step)
		Upgrade.Advance(step)
		Reboot.Advance(step)
		var calls []cloud.Op
		for _, request := range step.Requests {
			calls = append(calls, request.Call.Op)
		}
		got := fmt.Sprint(calls, reasons(step.Waits))
		if step.M.Status.Upkeep.Turn == nil {
			got = "over"
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTheAgentsPackageIsRecorded(t *testing.T) {
	m := &v1.Machine{Status: v1.MachineStatus{Agent: &v1.AgentStatus{Upkeep: true}}}
	report := &agentproto.UpkeepReport{Boot: "1", Package: "deb"}
	Observe(&plan.Step{World: &plan.World{}, Seen: &plan.Seen{Report: &agentproto.Report{Upkeep: report}}, M: m})
	if m.Status.Agent.Package != report.Package {
		t.Errorf("got %+v", m.Status.Agent)
	}
}
