// Package table defines the columns of each kind, for `skein get` and for the
// Table responses that kubectl prints.
package table

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// None stands for an empty cell, so that every row has the same number of words.
const None = "-"

// Columns returns the columns of a kind. Those shown only by -o wide have Priority 1.
func Columns(kind string) []metav1.TableColumnDefinition {
	resource, ok := v1.FindResource(kind)
	if !ok {
		return nil
	}
	var columns []metav1.TableColumnDefinition
	for _, c := range cells(resource.New(), time.Time{}) {
		column := metav1.TableColumnDefinition{Name: c.column, Type: "string", Priority: c.priority}
		if c.column == "Name" {
			column.Format = "name"
		}
		columns = append(columns, column)
	}
	return columns
}

// Row returns one cell for each of the columns of o's kind, safe to print.
func Row(o v1.Object, now time.Time) []string {
	var row []string
	for _, c := range cells(o, now) {
		row = append(row, cmp.Or(text.Line(c.value, 500), None))
	}
	return row
}

// Age returns how long ago t was, as in "5m".
func Age(t, now time.Time) string {
	if t.IsZero() {
		return None
	}
	return duration.HumanDuration(max(0, now.Sub(t)))
}

// cell pairs a value with its column, so that headings and rows cannot drift apart.
type cell struct {
	column, value string
	priority      int32
}

func plain(column, value string) cell { return cell{column, value, 0} }
func wide(column, value string) cell  { return cell{column, value, 1} }

func number[T int | int32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func cells(o v1.Object, now time.Time) []cell {
	name := plain("Name", o.GetName())
	age := plain("Age", Age(o.GetCreationTimestamp().Time, now))
	switch o := o.(type) {
	case v1.Owner:
		return ownerCells(o, name, age)
	case *v1.Machine:
		return machineCells(o, name, age)
	case *v1.Slot:
		return slotCells(o, name, age)
	case *v1.Notifier:
		return notifierCells(o, name, age, now)
	case *v1.MachineClass:
		l := linode(o.Spec.ProviderSpec)
		return []cell{name, plain("Type", l.Type), plain("Image", l.Image), plain("Region", l.Region), age, wide("Tags", strings.Join(l.Tags, ","))}
	case *v1.ConfigBundle:
		digest := fmt.Sprintf("%.19s", o.Spec.Digest)
		return []cell{name, plain("Engine", string(o.Spec.Engine)), plain("Digest", digest), age, wide("Setup", strings.Join(o.Spec.Setup, " "))}
	case *v1.Secret:
		return []cell{name, plain("Keys", strings.Join(o.Status.Keys, ",")), age}
	case *v1.ConfigRun:
		answered := fmt.Sprintf("%d/%d", int(o.Status.Total)-len(o.Status.Pending), o.Status.Total)
		return []cell{name, plain("Target", o.Spec.Target.String()), plain("Answered", answered), plain("Result", runResult(o)), age}
	case *v1.Event:
		return []cell{age, plain("Type", o.Type), plain("Reason", o.Reason), plain("Object", o.InvolvedObject.String()),
			wide("User", o.User), plain("Message", o.Message), wide("Name", o.Name)}
	}
	return []cell{name, age}
}

func linode(spec v1.ProviderSpec) v1.Linode {
	if spec.Value == nil {
		return v1.Linode{}
	}
	return *spec.Value
}

func ownerCells(o v1.Owner, name, age cell) []cell {
	spec, status := o.SetSpec(), o.OwnerStatus()
	template := spec.Template.Spec
	l := linode(template.ProviderSpec)
	regions := cmp.Or(template.FailureDomain, l.Region)
	if pool, ok := o.(*v1.MachinePool); ok {
		regions = strings.Join(pool.Spec.FailureDomains, ",")
	}
	var desired, class, waiting string
	if spec.Replicas != nil {
		desired = number(*spec.Replicas)
	}
	if from := template.ProviderSpec.ValueFrom; from != nil {
		class = from.MachineClass.Name
	}
	if len(status.Waiting) > 0 {
		waiting = status.Waiting[0].Reason
	}
	return []cell{
		name, plain("Desired", desired), plain("Current", number(status.Replicas)), plain("Ready", number(status.ReadyReplicas)),
		plain("Up-to-date", number(status.UpToDateReplicas)), wide("Available", number(status.AvailableReplicas)),
		plain("Status", OwnerState(o)), age, wide("Revision", number(status.Revision)), wide("Regions", regions),
		wide("Class", class), wide("Type", l.Type), wide("Image", l.Image), wide("Waiting", waiting),
	}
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

func machineCells(m *v1.Machine, name, age cell) []cell {
	l := linode(m.Spec.ProviderSpec)
	condition := func(kind string) string {
		if c := meta.FindStatusCondition(m.Status.Conditions, kind); c != nil {
			return string(c.Status)
		}
		return ""
	}
	var agent, waiting string
	if m.Status.Agent != nil {
		agent = m.Status.Agent.Version
	}
	if len(m.Status.Waiting) > 0 {
		waiting = m.Status.Waiting[0].Reason
	}
	return []cell{
		name, plain("Phase", string(m.Status.Phase)), plain("Ready", condition(v1.ConditionReady)),
		plain("Region", cmp.Or(m.Spec.FailureDomain, l.Region)), plain("Address", m.Status.Instance.PublicIPv4), age, plain("Waiting", waiting),
		wide("Instance", m.Status.ProviderID), wide("Type", m.Type()), wide("Image", l.Image), wide("Private-IP", m.Status.Instance.PrivateIP),
		wide("In-sync", condition(v1.ConditionConfigInSync)), wide("Protected", strconv.FormatBool(m.Spec.Protected)), wide("Agent", agent),
		wide("Slot", m.Labels[v1.LabelSlot]),
	}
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
