package machine

import (
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// observeFiles says whether the Secrets' files and root's SSH keys are as ordered.
// A new leader keeps the last one's verdict until it hears the agent.
func observeFiles(p *plan.Step) {
	if p.M.Status.Removal != nil {
		return
	}
	if report := p.Seen.Report; report != nil {
		if report.Secrets != nil {
			record(p, v1.ConditionSecretsInSync, reason.SecretUnwritten, report.Secrets.Error)
		}
		record(p, v1.ConditionKeysInSync, reason.KeysUnwritten, keysProblem(p, report))
	}
	if c := lifecycle.Condition(p.M.Status.Conditions, v1.ConditionSecretsInSync); reason.SecretUnwritten.Is(c.Reason) {
		p.Trouble(reason.SecretUnwritten, c.Message, "you correct that on the machine; the agent keeps trying")
	}
	if c := lifecycle.Condition(p.M.Status.Conditions, v1.ConditionKeysInSync); reason.KeysUnwritten.Is(c.Reason) {
		p.Trouble(reason.KeysUnwritten, c.Message, "you correct that, or replace the machine")
	}
}

// record sets a condition that a machine has only once it has had the problem.
func record(p *plan.Step, kind string, why reason.Reason, problem string) {
	switch was := lifecycle.Condition(p.M.Status.Conditions, kind); {
	case problem != "":
		if !why.Is(was.Reason) {
			p.Warn(p.M, why, "%s", problem)
		}
		p.Set(kind, false, why, problem)
	case was.Type != "":
		p.Set(kind, true, "InSync", "")
	}
}

func keysProblem(p *plan.Step, report *agentproto.Report) string {
	if report.Level() >= level.Third || len(lifecycle.Provider(p.M).AuthorizedKeys) == 0 {
		return report.KeysError
	}
	keys := orders.Keys(state.HistoryOf(p.State, v1.RefOf(p.Owner)), p.M)
	left := slices.DeleteFunc(slices.Clone(keys.Initial), func(key string) bool {
		return slices.ContainsFunc(keys.Declared, func(declared string) bool { return strings.TrimSpace(declared) == strings.TrimSpace(key) })
	})
	if len(left) == 0 {
		return ""
	}
	return "it still admits " + reason.Count(len(left), "key") + " that authorizedKeys no longer has, because its agent (" + report.Version +
		") is too old to remove keys; `skein agents upgrade " + v1.RefOf(p.Owner).String() + "` ends that"
}
