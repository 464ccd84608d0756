package hub

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAReportIsBoundedAndCleaned(t *testing.T) {
	long := "\x1b[2J" + strings.Repeat("x", 5000)
	result := func() *host.Result {
		return &host.Result{Outcome: host.Outcome(long), Message: long, Omitted: -5, Changes: slices.Repeat([]host.Change{{Resource: long, Property: long}}, host.MaxChanges+3)}
	}
	r := &agentproto.Report{
		Version: long, Revision: long, NotReady: long, GossipKeys: long, Capabilities: slices.Repeat([]string{long}, 500),
		Drain: &agentproto.StepsReport{ID: long, Message: long}, Config: &agentproto.ConfigReport{ID: long, Result: result()}, DryRuns: map[string]host.Result{long: {}},
	}
	for i := range 100 {
		r.DryRuns[fmt.Sprint(i)] = host.Result{Message: long}
	}
	data, _ := json.Marshal(sanitise(r))
	if text := string(data); strings.Contains(text, `\u001b`) || strings.Contains(text, strings.Repeat("x", maxMessage+1)) {
		t.Errorf("a text got through: %.300s", text)
	}
	got := r.Config.Result
	if got.Outcome != host.OutcomeFailed || len(got.Changes) != host.MaxChanges || got.Omitted != 3 || len(r.DryRuns) > maxDryRuns || len(r.Capabilities) != maxCapabilities {
		t.Errorf("got %s with %d changes and %d omitted, %d dry runs and %d capabilities", got.Outcome, len(got.Changes), got.Omitted, len(r.DryRuns), len(r.Capabilities))
	}
}

func TestOwnAddress(t *testing.T) {
	m := new(v1.Machine)
	m.Status.Instance = v1.InstanceStatus{PublicIPv4: "203.0.113.5", IPv6: "2001:db8::5/128"}
	for from, want := range map[string]bool{"203.0.113.5": true, "::ffff:203.0.113.5": true, "2001:db8:0::5": true, "203.0.113.50": false, "": false} {
		if ownAddress(m, from) != want {
			t.Errorf("%q: want %v", from, want)
		}
	}
}

func TestAStrangerIsBelievedOnlyWhileTheInstanceItselfIsSilent(t *testing.T) {
	g, start := &cloneGuard{window: 20 * time.Second, heardAt: map[string]time.Time{}}, time.Now()
	for i, step := range []struct {
		second           int
		stranger, wanted bool
	}{{0, true, true}, {10, false, true}, {1, false, true}, {29, true, false}, {30, true, true}} {
		if g.believes(news{UID: "m", Stranger: step.stranger}, start.Add(time.Duration(step.second)*time.Second)) != step.wanted {
			t.Errorf("step %d: want %v", i, step.wanted)
		}
	}
}
