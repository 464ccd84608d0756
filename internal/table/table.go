// Package table makes the cells of rows, for `skein get` and for the
// Table responses that kubectl prints.
package table

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// None stands for an empty cell, so that every row has the same number of words.
const None = "-"

// Age returns how long ago t was, as in "5m".
func Age(t, now time.Time) string {
	if t.IsZero() {
		return None
	}
	return duration.HumanDuration(max(0, now.Sub(t)))
}

// Cell pairs a value with its column, so that headings and rows cannot drift apart.
type Cell struct {
	Column, Value string
	Priority      int32
}

// Common is what the row of any kind is made from.
type Common struct {
	Name, Age Cell
	Now       time.Time
}

// Plain makes a cell that is always shown.
func Plain(column, value string) Cell { return Cell{column, value, 0} }

// Wide makes a cell that only -o wide shows.
func Wide(column, value string) Cell { return Cell{column, value, 1} }

// Waiting makes a cell of the first reason for waiting.
func Waiting(waits []v1.Wait) Cell {
	if len(waits) == 0 {
		return Plain("Waiting", "")
	}
	return Plain("Waiting", waits[0].Reason)
}

func linode(spec v1.ProviderSpec) v1.Linode {
	if spec.Value == nil {
		return v1.Linode{}
	}
	return *spec.Value
}

// Owner gives the row of a pool, deployment or set.
func Owner(object v1.Object, c Common) []Cell {
	o := object.(v1.Owner)
	spec, status := o.SetSpec(), o.OwnerStatus()
	template := spec.Template.Spec
	l := linode(template.ProviderSpec)
	regions := cmp.Or(template.FailureDomain, l.Region)
	if pool, ok := o.(*v1.MachinePool); ok {
		regions = strings.Join(pool.Spec.FailureDomains, ",")
	}
	var desired, class string
	if spec.Replicas != nil {
		desired = fmt.Sprint(*spec.Replicas)
	}
	if from := template.ProviderSpec.ValueFrom; from != nil {
		class = from.MachineClass.Name
	}
	return append([]Cell{
		c.Name, Plain("Desired", desired), Plain("Current", fmt.Sprint(status.Replicas)), Plain("Ready", fmt.Sprint(status.ReadyReplicas)),
		Plain("Up-to-date", fmt.Sprint(status.UpToDateReplicas)), Wide("Available", fmt.Sprint(status.AvailableReplicas)),
		Plain("Status", OwnerState(o)), c.Age, Wide("Revision", fmt.Sprint(status.Revision)), Wide("Regions", regions),
		Wide("Class", class), Wide("Type", l.Type), Wide("Image", l.Image), Wide("Waiting", Waiting(status.Waiting).Value),
	}, appCells(template.App)...)
}

// OwnerState sums up an owner's conditions in one word.
func OwnerState(o v1.Owner) string {
	status := o.OwnerStatus()
	is := func(condition string) bool { return meta.IsStatusConditionTrue(status.Conditions, condition) }
	switch {
	case o.GetDeletionTimestamp() != nil:
		return "Deleting"
	case status.ObservedGeneration < o.GetGeneration():
		return "Progressing"
	case is(v1.ConditionReplacementStopped):
		return v1.ConditionReplacementStopped
	case is(v1.ConditionRolledBack):
		return v1.ConditionRolledBack
	case meta.IsStatusConditionFalse(status.Conditions, v1.ConditionProgressing):
		return "Stalled"
	case Analysing(o):
		return "Analysing"
	case is(v1.ConditionPaused):
		return v1.ConditionPaused
	case is(v1.ConditionReady):
		return v1.ConditionReady
	}
	return "Progressing"
}

// Analysing reports whether a canary is being judged, so that its pause needs no operator.
func Analysing(o v1.Owner) bool {
	rollout, spec := o.OwnerStatus().Rollout, o.RolloutSpec()
	return rollout != nil && rollout.Analysis != nil && rollout.Analysis.Verdict == v1.VerdictRunning && spec != nil && (spec.Paused == nil || !*spec.Paused)
}

// Region is where a machine runs.
func Region(m *v1.Machine) string {
	return cmp.Or(m.Spec.FailureDomain, linode(m.Spec.ProviderSpec).Region)
}

// Machine gives a machine's row.
func Machine(o v1.Object, c Common) []Cell {
	m := o.(*v1.Machine)
	l := linode(m.Spec.ProviderSpec)
	condition := func(kind string) string {
		if c := meta.FindStatusCondition(m.Status.Conditions, kind); c != nil {
			return string(c.Status)
		}
		return ""
	}
	var agent string
	if m.Status.Agent != nil {
		agent = m.Status.Agent.Version
	}
	return append([]Cell{
		c.Name, Plain("Phase", string(m.Status.Phase)), Plain("Ready", condition(v1.ConditionReady)),
		Plain("Region", Region(m)), Plain("Address", m.Status.Instance.PublicIPv4), c.Age, Waiting(m.Status.Waiting),
		Wide("Instance", m.Status.ProviderID), Wide("Type", m.Type()), Wide("Image", l.Image), Wide("Private-IP", m.Status.Instance.PrivateIP),
		Wide("In-sync", condition(v1.ConditionConfigInSync)), Wide("Protected", strconv.FormatBool(m.Spec.Protected)), Wide("Agent", agent),
		Wide("Slot", m.Labels[v1.LabelSlot]), Wide("VPC-IP", m.Status.Instance.VPCAddress),
	}, appCells(m.Spec.App)...)
}

// Class gives a class's row.
func Class(o v1.Object, c Common) []Cell {
	l := linode(o.(*v1.MachineClass).Spec.ProviderSpec)
	return []Cell{c.Name, Plain("Type", l.Type), Plain("Image", l.Image), Plain("Region", l.Region), c.Age, Wide("Tags", strings.Join(l.Tags, ","))}
}

// Run gives a dry run's row.
func Run(o v1.Object, c Common) []Cell {
	run := o.(*v1.ConfigRun)
	answered := fmt.Sprintf("%d/%d", int(run.Status.Total)-len(run.Status.Pending), run.Status.Total)
	return []Cell{c.Name, Plain("Target", run.Spec.Target.String()), Plain("Answered", answered), Plain("Result", runResult(run)), c.Age}
}

func runResult(run *v1.ConfigRun) string {
	if run.Status.CompletedAt == nil {
		return "Running"
	}
	var order []string
	counts := map[string]int{}
	for _, group := range run.Status.Groups {
		outcome := string(group.Outcome)
		if _, seen := counts[outcome]; !seen {
			order = append(order, outcome)
		}
		counts[outcome] += len(group.Machines)
	}
	for i, outcome := range order {
		order[i] = fmt.Sprintf("%s=%d", outcome, counts[outcome])
	}
	return strings.Join(order, ",")
}

// slotState sums up a slot in one word.
func slotState(s *v1.Slot) string {
	switch {
	case s.DeletionTimestamp != nil:
		return "Deleting"
	case s.Status.Machine != "":
		return "Occupied"
	case s.Spec.Retained:
		return "Retained"
	}
	return "Vacant"
}

// Slot gives a slot's row.
func Slot(o v1.Object, c Common) []Cell {
	s := o.(*v1.Slot)
	var volumes, ids []string
	for _, v := range s.Status.Volumes {
		switch {
		case v.Missing:
			volumes = append(volumes, v.Name+":missing")
		case v.ID != 0:
			volumes, ids = append(volumes, fmt.Sprintf("%s:%dGB", v.Name, v.SizeGB)), append(ids, fmt.Sprint(v.ID))
		}
	}
	var address, record, cost string
	if a := s.Status.Address; a != nil {
		address = a.IPv4
	}
	if r := s.Status.Record; r != nil && r.ID != 0 {
		record = r.Target
	}
	if monthly := s.Status.MonthlyCost; monthly != nil {
		cost = fmt.Sprintf("$%.2f", *monthly)
	}
	return []Cell{
		c.Name, Plain("Status", slotState(s)), Plain("Machine", s.Status.Machine), Plain("Region", s.Spec.Region), Plain("Volumes", strings.Join(volumes, ",")),
		Plain("Address", address), Plain("Monthly", cost), c.Age, Waiting(s.Status.Waiting), Wide("Volume-IDs", strings.Join(ids, ",")), Wide("DNS", record),
	}
}
