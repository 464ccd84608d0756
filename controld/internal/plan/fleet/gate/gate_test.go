package gate

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/roster"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// fleet makes a roster from one letter for each machine: it is available (a), available and
// unheard by this leader (u), in its turn (t), in standby (s), protected (p), ill (i) or booting (b).
// A capital is outgoing.
func fleet(replicas, surge, unavailable int, machines string) *roster.Roster {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	r := &roster.Roster{
		World: plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second}, now, nil), Spec: &v1.MachineSetSpec{}, Status: &v1.OwnerStatus{},
		History: &state.History{Revisions: []state.Revision{{}}}, Replicas: replicas, Budget: roster.Budget{Surge: surge, Unavailable: unavailable},
	}
	for i, letter := range machines {
		is := func(letters string) bool { return strings.ContainsRune(letters, unicode.ToLower(letter)) }
		m := &roster.Member{Machine: &v1.Machine{}, Domain: &roster.Domain{Listed: true}, Available: is("autp")}
		m.UID, m.Spec.ProviderSpec.Value, m.Spec.Standby, m.Spec.Protected = types.UID(strconv.Itoa(i)), &v1.Linode{}, is("s"), is("p")
		if !is("b") {
			m.Status.StartedAt, m.Status.ReadyRevision = plan.Stamp(now), orders.Revision(m.Machine)
		}
		if m.Available {
			m.Status.ReadySince = plan.Stamp(now)
		}
		if is("t") {
			m.Status.Update = &v1.UpdateStatus{}
		}
		if !is("u") {
			r.Seen[string(m.UID)] = &plan.Seen{HeardAt: now, Report: &agentproto.Report{Ready: m.Available}}
		}
		if unicode.IsUpper(letter) {
			m.Outgoing = reason.Rollout
		}
		r.Members = append(r.Members, m)
	}
	return r
}

func TestWhoMayGo(t *testing.T) {
	replace, shrink := Change{Origin: Rollout, Removes: true}, Change{Origin: Order, Removes: true, CreateFirst: true}
	move, drain := Change{Origin: Rollout, Parallel: 2}, Change{Origin: Rollout, Parallel: 2, Drains: true}
	upkeep, catchUp := Change{Origin: Upkeep, Parallel: 1}, Change{Origin: Rollout, Parallel: 1, CatchUp: true}
	for name, c := range map[string]struct {
		r     *roster.Roster
		rules Rules
		// asks are made for the first machines, in order.
		asks []Change
		want []Answer
	}{
		"a surge machine frees one":            {fleet(2, 1, 0, "AAa"), Rules{}, []Change{replace, replace}, []Answer{Admitted, TooFewServe}},
		"one that boots frees none":            {fleet(2, 1, 0, "AAb"), Rules{}, []Change{replace}, []Answer{TooFewServe}},
		"nor does one that is unheard":         {fleet(2, 1, 0, "AAu"), Rules{}, []Change{replace}, []Answer{TooFewServe}},
		"one that never served is free":        {fleet(2, 1, 0, "Bb"), Rules{}, []Change{replace}, []Answer{Admitted}},
		"ill old ones wait for sound new ones": {fleet(2, 1, 0, "IIa"), Rules{}, []Change{replace, replace}, []Answer{Admitted, TooFewServe}},
		"outside a rollout nobody goes short":  {fleet(2, 1, 1, "Aa"), Rules{}, []Change{shrink}, []Answer{TooFewServe}},
		"unless there is no surge":             {fleet(2, 0, 1, "Aa"), Rules{}, []Change{shrink}, []Answer{Admitted}},
		"a standby stops no swap":              {fleet(2, 1, 0, "Asa"), Rules{}, []Change{replace}, []Answer{Admitted}},
		"nor a drain with a stand-in":          {fleet(2, 1, 0, "asa"), Rules{}, []Change{drain}, []Answer{Admitted}},
		"turns keep to parallel":               {fleet(3, 0, 1, "aat"), Rules{}, []Change{move, move}, []Answer{Admitted, Queued}},
		"one in its turn keeps it":             {fleet(3, 0, 1, "taa"), Rules{}, []Change{move, move, move}, []Answer{Admitted, Admitted, Queued}},
		"two kinds share one budget":           {fleet(3, 0, 1, "Aaa"), Rules{}, []Change{replace, drain}, []Answer{Admitted, TooFewServe}},
		"in either order":                      {fleet(3, 0, 1, "aAa"), Rules{}, []Change{move, replace}, []Answer{Admitted, TooFewServe}},
		"the ill queue apart":                  {fleet(3, 0, 1, "iit"), Rules{}, []Change{catchUp, catchUp}, []Answer{Admitted, Queued}},
		"an unheard machine gets no turn":      {fleet(1, 0, 1, "u"), Rules{}, []Change{move}, []Answer{Unheard}},
		"a hold binds all but orders":          {fleet(2, 1, 0, "Aaa"), Rules{Held: true}, []Change{shrink, move, upkeep}, []Answer{Admitted, Held, Held}},
		"the brake binds upkeep":               {fleet(2, 0, 1, "aa"), Rules{Braked: true}, []Change{upkeep, move}, []Answer{Braked, Admitted}},
		"so do windows":                        {fleet(2, 0, 1, "aa"), Rules{WindowShut: true}, []Change{upkeep, move}, []Answer{WindowShut, Admitted}},
		"and protection, which no move needs":  {fleet(3, 0, 1, "pap"), Rules{}, []Change{upkeep, upkeep, move}, []Answer{Pinned, Admitted, Admitted}},
	} {
		g := New(c.r, c.rules)
		var got []Answer
		for i, change := range c.asks {
			got = append(got, g.Admit(c.r.Members[i], change))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyAFullFleetWithNobodyOnTheWayIsStarved(t *testing.T) {
	for machines, want := range map[string]bool{"aa": true, "as": true, "a": false, "ab": false, "ai": false, "at": false} {
		if got := New(fleet(2, 1, 0, machines), Rules{}).NeedsStandIn(); got != want {
			t.Errorf("%s: got %t", machines, got)
		}
	}
}

func TestAMachineThatFallsSilentInItsTurnFreesNoOther(t *testing.T) {
	r := fleet(3, 1, 0, "taaa")
	hurt := r.Members[0]
	hurt.Available, hurt.Status.ReadySince, hurt.Status.ReadyRevision = false, nil, "the one before"
	hurt.Status.Agent, hurt.Status.Conditions = &v1.AgentStatus{}, []metav1.Condition{{Type: v1.ConditionAgentConnected, Status: metav1.ConditionFalse, Reason: string(reason.Silent)}}
	if got := New(r, Rules{}).Admit(r.Members[1], Change{Origin: Rollout, Parallel: 2, Drains: true}); got != TooFewServe {
		t.Errorf("got %v", got)
	}
}

func TestAnOutdatedStandInGoesForAnIllMachineOnlyIfOthersServe(t *testing.T) {
	for _, c := range []struct {
		machines string
		held     bool
		want     Answer
	}{{"Aia", false, Admitted}, {"Aia", true, TooFewServe}, {"Ai", false, TooFewServe}, {"Aii", false, TooFewServe}, {"As", false, Admitted}} {
		r := fleet(len(c.machines)-1, 1, 0, c.machines)
		r.Members[0].StandIn, r.Members[0].Outgoing = true, reason.Returned
		for _, m := range r.Members {
			m.NeedsUpdate = true
		}
		if got := New(r, Rules{Held: c.held}).Admit(r.Members[0], Change{Removes: true, CreateFirst: true, Outdated: true}); got != c.want {
			t.Errorf("%s, held %t: got %v, want %v", c.machines, c.held, got, c.want)
		}
	}
}

func TestAStandInMakesRoomOnceThereIsNoSurge(t *testing.T) {
	r := fleet(1, 0, 1, "A")
	r.Members[0].StandIn, r.Members[0].Outgoing = true, reason.Returned
	if got := New(r, Rules{}).Admit(r.Members[0], Change{Removes: true, CreateFirst: true}); got != Admitted {
		t.Errorf("got %v", got)
	}
}
