package hub

import (
	"maps"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/limits"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// Bounds on what a report may put into the state.
const (
	maxWord    = 100
	maxName    = 200
	maxMessage = 600
	maxDryRuns = 32
	maxSamples = 16
	maxVolumes = 64
	maxChecks  = 100
	maxRuns    = 64
	// maxCapabilities leaves room for those of later releases.
	maxCapabilities = 64
)

// sanitise bounds and cleans a report. Anyone with root on one machine can write one.
func sanitise(r *agentproto.Report) *agentproto.Report {
	for _, word := range []*string{&r.Version, &r.Revision, &r.GossipKeys} {
		*word = text.Line(*word, maxWord)
	}
	r.Capabilities = slices.Clone(r.Capabilities[:min(len(r.Capabilities), maxCapabilities)])
	for i, c := range r.Capabilities {
		r.Capabilities[i] = text.Line(c, maxWord)
	}
	r.Checks = slices.Clone(r.Checks[:min(len(r.Checks), maxChecks)])
	for i, c := range r.Checks {
		r.Checks[i].Name, r.Checks[i].Message = text.Line(c.Name, maxWord), text.Line(c.Message, agentproto.MaxCheckMessage)
	}
	if s := r.Secrets; s != nil {
		s.ID = text.Line(s.ID, maxWord)
	}
	for _, steps := range []*agentproto.StepsReport{r.Drain, r.Resume} {
		if steps != nil {
			steps.ID = text.Line(steps.ID, maxWord)
		}
	}
	if s := r.Slot; s != nil {
		s.Formatted = slices.Clone(s.Formatted[:min(len(s.Formatted), maxVolumes)])
		s.Moved = each.Map(s.Moved[:min(len(s.Moved), maxVolumes)], func(device string) string { return text.Line(device, maxWord) })
	}
	if u := r.Upkeep; u != nil {
		u.Boot, u.Package, u.Upgraded = text.Line(u.Boot, maxWord), text.Line(u.Package, maxWord), text.Line(u.Upgraded, maxWord)
	}
	if c := r.Config; c != nil {
		c.ID = text.Line(c.ID, maxWord)
		sanitiseResult(c.Result)
		sanitiseResult(c.Drift)
	}
	for i, id := range slices.Sorted(maps.Keys(r.DryRuns)) {
		result := r.DryRuns[id]
		sanitiseResult(&result)
		if r.DryRuns[id] = result; i >= maxDryRuns || len(id) > maxWord {
			delete(r.DryRuns, id)
		}
	}
	r.Runs = slices.Clone(r.Runs[:min(len(r.Runs), maxRuns)])
	tails := each.Map(r.Runs, tailOf)
	limits.Clip(r, maxMessage, host.MaxChanges) // For every message, and whatever else has no rule of its own.
	for i, tail := range tails {
		r.Runs[i].Tail = tail
		if !slices.Contains([]host.RunOutcome{host.RunRunning, host.RunSucceeded, host.RunFailed}, r.Runs[i].Outcome) {
			r.Runs[i].Outcome = host.RunUnknown
		}
	}
	return r
}

func tailOf(run agentproto.RunReport) string {
	tail := text.Clean(run.Tail)
	return strings.Clone(strings.ToValidUTF8(tail[max(0, len(tail)-agentproto.MaxRunTail):], ""))
}

func sanitiseSamples(samples []agentproto.Sample) []agentproto.Sample {
	samples = slices.Clone(samples[:min(len(samples), maxSamples)])
	for i, s := range samples {
		samples[i].ID, samples[i].Error = text.Line(s.ID, maxWord), text.Line(s.Error, maxName)
	}
	return samples
}

func sanitiseResult(r *host.Result) {
	if r == nil {
		return
	}
	if !slices.Contains([]host.Outcome{host.OutcomeClean, host.OutcomePending, host.OutcomeBusy}, r.Outcome) {
		r.Outcome = host.OutcomeFailed
	}
	r.Omitted = max(0, r.Omitted)
	if extra := len(r.Changes) - host.MaxChanges; extra > 0 {
		r.Changes, r.Omitted = slices.Clone(r.Changes[:host.MaxChanges]), r.Omitted+extra
	}
	r.Unjudged = slices.Clone(r.Unjudged[:min(len(r.Unjudged), host.MaxChanges)])
	for i, name := range r.Unjudged {
		r.Unjudged[i] = text.Line(name, maxName)
	}
	for i := range r.Changes {
		c := &r.Changes[i]
		c.Resource, c.Property = text.Line(c.Resource, maxName), text.Line(c.Property, maxWord)
	}
}
