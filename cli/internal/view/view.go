// Package view lays API objects out for people. It makes no requests and reads no clock.
package view

import (
	"fmt"
	"math"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Count returns "1 machine" or "2 machines".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Refs joins the names of objects.
func Refs(refs []v1.Ref) string { return strings.Join(each.Map(refs, v1.Ref.String), ", ") }

// Dollars returns an amount with cents only if it has any.
func Dollars(amount float64) string {
	if cents := math.Round(amount * 100); math.Mod(cents, 100) == 0 {
		return fmt.Sprintf("$%.0f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

// Money is Dollars for an amount that may be unknown.
func Money(amount *float64) string {
	if amount == nil {
		return table.None
	}
	return Dollars(*amount)
}

// Desired returns an owner's declared size.
func Desired(o v1.Owner) int {
	if replicas := o.SetSpec().Replicas; replicas != nil {
		return int(*replicas)
	}
	return 0
}

// cause is what an owner's wait keeps of a machine's wait, when it sums up those of its machines.
type cause struct{ reason, until string }

func causeOf(w v1.Wait) cause { return cause{w.Reason, w.Until} }

// Parent returns the object that owns o.
func Parent(o metav1.Object) (v1.Ref, bool) {
	refs := o.GetOwnerReferences()
	if len(refs) == 0 {
		return v1.Ref{}, false
	}
	return v1.Ref{Kind: refs[0].Kind, Name: refs[0].Name}, true
}

// state colours a phase, an outcome or an owner's state.
func state(p *terminal.Printer, word string) terminal.Styled { return p.Style(Tone(word), word) }

// Tone says how good a phase, an outcome or an owner's state is.
func Tone(word string) terminal.Tone {
	switch word {
	case "Ready", "Running", "Clean", "Succeeded":
		return terminal.Good

	case "Failed", "Stalled", "Unreachable", "Busy", "Missed", v1.ConditionRolledBack, v1.ConditionReplacementStopped:
		return terminal.Bad
	}
	return terminal.Caution
}

func heading(p *terminal.Printer, title string) {
	p.Printf("\n%s\n", p.Style(terminal.Heading, title))
}

// titled prints the heading of a list, unless the list is empty, and returns the list.
func titled[T any](p *terminal.Printer, title string, list []T) []T {
	if len(list) > 0 {
		heading(p, title)
	}
	return list
}

// wait prints a wait's reason, its age and what ends it.
func wait(p *terminal.Printer, indent string, w v1.Wait, now time.Time) {
	tone := terminal.Caution
	if w.Trouble {
		tone = terminal.Bad
	}
	p.Paragraph(indent, indent+"  ", terminal.Sprintf("%s for %s: %s", p.Style(tone, w.Reason), table.Age(w.Since.Time, now), w.Message))
	if w.Until != "" {
		p.Paragraph(indent+"  ", indent+"  ", terminal.Sprintf("until %s", w.Until))
	}
}

// ObjectTable prints objects of one kind in their columns.
type ObjectTable struct {
	*terminal.Table
	shown []int
}

// NewObjectTable starts a table with its headings.
func NewObjectTable(p *terminal.Printer, kind string, wide bool) *ObjectTable {
	t := new(ObjectTable)
	var headings []string
	for i, column := range kinds.Columns(kind) {
		if wide || column.Priority == 0 {
			t.shown, headings = append(t.shown, i), append(headings, column.Name)
		}
	}
	t.Table = p.Table("", headings...)
	return t
}

// Add adds a row, marked if the object is gone.
func (t *ObjectTable) Add(o v1.Object, now time.Time, gone bool) {
	row := kinds.Row(o, now)
	cells := each.Map(t.shown, func(i int) any { return row[i] })
	if gone {
		cells = append(cells, "(deleted)")
	}
	t.Row(cells...)
}

// Event prints one event on a line, wrapped on a terminal.
func Event(p *terminal.Printer, indent string, e *v1.Event, now time.Time) {
	tone := terminal.Plain
	if e.Type == v1.EventWarning {
		tone = terminal.Caution
	}
	age := fmt.Sprintf("%s%-6s ", indent, table.Age(e.CreationTimestamp.Time, now))
	p.Paragraph(age, strings.Repeat(" ", len(age)), terminal.Sprintf("%s %s: %s", p.Style(tone, e.Reason), e.InvolvedObject, e.Message))
}
