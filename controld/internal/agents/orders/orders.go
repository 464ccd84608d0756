// Package orders decides what an agent is told.
package orders

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/effects"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Revision names the readiness checks and the configuration that a machine is ordered to have.
func Revision(m *v1.Machine) string {
	return m.Status.Revision.InPlace + runs(m)
}

// Serves reports whether an agent says that it runs a template with this in-place hash.
func Serves(report *agentproto.Report, inPlace string) bool {
	return report != nil && strings.HasPrefix(report.Revision, inPlace+".")
}

// runs changes each time that a machine must apply again.
func runs(m *v1.Machine) string {
	r := &m.Status.Revision
	if r.Rerun == 0 {
		return fmt.Sprintf(".%d", r.Converge)
	}
	return fmt.Sprintf(".%d.%d", r.Converge, r.Rerun)
}

// ConfigID covers what a run depends on, so that a change to the readiness
// checks alone runs nothing.
func ConfigID(m *v1.Machine) string {
	c := m.Spec.Config
	if c == nil {
		return ""
	}
	run := *c // Every field counts, except those that say when and how to run.
	run.Bundle, run.Timeout, run.DriftCheck, run.MaxParallel, run.DrainFirst, run.Secrets = "", 0, 0, 0, false, revision.Hashed(c.Secrets)
	return revision.Hash(run) + runs(m)
}

// For returns what a machine's agent should be doing, or nil while the
// cluster is frozen. It depends on committed state alone, so any server can say.
func For(view state.View, m *v1.Machine) *agentproto.Orders {
	cluster, s := state.ClusterOf(view), &m.Status
	if cluster.Frozen != "" {
		return nil
	}
	o := &agentproto.Orders{
		Epoch: cluster.Epoch, Index: view.Index(),
		Machine: m.Name, InstanceID: s.Instance.ID, Region: m.Spec.FailureDomain,
		TemplateSpec: effects.Only(m.Spec.TemplateSpec, v1.EffectInPlace), Revision: Revision(m), Slot: slotOf(view, m),
		Secrets: Secrets(view, m), JudgeBoot: s.StartedAt == nil && !s.Instance.Adopted,
	}
	o.TemplateSpec.Config = nil
	if h := state.HistoryOf(view, state.FleetOf(m)); h != nil {
		o.SecretsID, o.Keys = SecretsID(h), Keys(h, m)
		o.Variables, o.Fetch, o.Runs = Variables(view, h, m.Spec.App, s.Revision.Converge), fetch(view, h, m), commandRuns(view, h, m)
	}
	awaitsDrain := s.Update != nil && s.Update.DrainFirst && !s.Update.Applied && (s.Drain == nil || s.Drain.AcknowledgedAt == nil)
	hold := s.Instance.ID == 0 || s.Removal != nil || s.Failure != nil || m.Spec.Standby || awaitsDrain || unprepared(m) || lifecycle.DrainedForUpkeep(m)
	o.HoldApp, o.KeepApp = hold || s.Withheld, s.StartedAt != nil && s.Update == nil
	if c := m.Spec.Config; c != nil {
		// Without an application, it is the bundle that starts the service.
		o.Config = &agentproto.Config{ID: ConfigID(m), Code: CodeOf(c), DriftCheck: c.DriftCheck, Hold: hold || s.Withheld && m.Spec.App == nil}
	}
	if s.Drain != nil && s.Drain.OrderedAt != nil && (s.Removal == nil || !s.Removal.Release) {
		o.Drain = &agentproto.Steps{ID: s.Drain.ID, Steps: m.Spec.Drain.Steps}
		o.WipeSecrets = s.Removal != nil
	}
	o.Gauges = Gauges(state.OwnerOf(view, state.FleetOf(m)))
	o.Upgrade, o.WatchReboot = upgrade(m), v1.UpkeepOf(state.OwnerOf(view, state.FleetOf(m))).Reboot == v1.RebootWhenRequired
	if s.ResumeID != "" {
		o.Resume = &agentproto.Steps{ID: s.ResumeID, Steps: m.Spec.Drain.ResumeSteps}
	}
	for _, run := range state.Runs.List(view) {
		if _, asked := slices.BinarySearch(run.Status.Pending, m.Name); asked {
			o.DryRuns = append(o.DryRuns, agentproto.DryRun{ID: string(run.UID), Code: CodeOfRun(run), Diff: run.Spec.Diff})
		}
	}
	return o
}

// CodeOf returns what an apply of a configuration runs.
func CodeOf(c *v1.Config) agentproto.Code {
	return agentproto.Code{Bundle: *c.Resolved, Facts: c.Facts, Groups: c.Groups, Timeout: c.Timeout}
}

// CodeOfRun returns what a dry run runs.
func CodeOfRun(run *v1.ConfigRun) agentproto.Code {
	return agentproto.Code{Bundle: *run.Spec.Bundle, Facts: run.Spec.Facts, Groups: run.Spec.Groups, Timeout: run.Spec.Timeout}
}

// Ignored returns the fields of a template that an agent is too old to know. It would carry out the rest and
// report success, or fail a sound machine, so ask before a machine is given the change.
func Ignored(spec *v1.TemplateSpec, report *agentproto.Report) []string {
	if report == nil || report.Level() == level.Newest {
		return nil
	}
	return level.Beyond(effects.Only(*spec, v1.EffectInPlace), report.Level())
}
