package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

const (
	// maxDiffBytes keeps an answer under the message limit even if JSON escapes every byte.
	maxDiffBytes = 160 << 10
	// maxDistinct bounds the changes held for sorting. Later ones are only counted.
	maxDistinct = 10_000
	// maxMessage is what a server keeps of a message.
	maxMessage = 600
)

// Findings collects what one run saw, within fixed bounds.
type Findings struct {
	job      Job
	changes  map[host.Change]bool
	dropped  int
	diff     strings.Builder
	diffFull bool
	notes    []string
	unjudged []string
}

// NewFindings returns empty findings for a job.
func NewFindings(job Job) *Findings { return &Findings{job: job, changes: map[host.Change]bool{}} }

// change records a difference. Its names must hold no values.
func (f *Findings) change(resource, property string, applied bool) {
	applied = applied && f.job.DryRun
	if len(f.changes) >= maxDistinct && !applied {
		f.dropped++
		return
	}
	change := host.Change{Resource: f.tidy(resource, 200), Property: f.tidy(property, 60)}
	change.Applied, change.Discarded = applied && !f.job.Overlay, applied && f.job.Overlay
	f.changes[change] = true
}

// cannotJudge records something that an apply would run, and whose effect a dry run cannot predict.
func (f *Findings) cannotJudge(resource string) {
	if name := f.tidy(resource, 200); f.job.DryRun && len(f.unjudged) < maxDistinct && !slices.Contains(f.unjudged, name) {
		f.unjudged = append(f.unjudged, name)
	}
}

// note adds to the result's message, whatever the outcome. It must hold no values.
func (f *Findings) note(format string, args ...any) {
	f.notes = append(f.notes, fmt.Sprintf(format, args...))
}

// detail records text that may hold values, if the job asked for it.
func (f *Findings) detail(format string, args ...any) {
	if !f.job.Diff || f.diffFull {
		return
	}
	added := f.job.Commands.Log.Clean(strings.TrimSuffix(fmt.Sprintf(format, args...), "\n")) + "\n"
	if room := maxDiffBytes - f.diff.Len(); len(added) > room {
		added = strings.ToValidUTF8(added[:room], "") + "\n… the rest is left out\n"
		f.diffFull = true
	}
	f.diff.WriteString(added)
}

// Diff returns the values and diffs. They must not be stored or logged.
func (f *Findings) Diff() string { return f.diff.String() }

// Result gives the verdict on a run that ended with err.
func (f *Findings) Result(err error) host.Result {
	changes := slices.SortedFunc(maps.Keys(f.changes), byName)
	result := host.Result{Outcome: host.OutcomeClean, Omitted: f.dropped}
	if len(changes) > host.MaxChanges {
		// What really changed during a dry run is the last thing to leave out.
		slices.SortStableFunc(changes, func(a, b host.Change) int { return rank(a) - rank(b) })
		result.Omitted += len(changes) - host.MaxChanges
		changes = slices.SortedFunc(slices.Values(changes[:host.MaxChanges]), byName)
	}
	result.Changes = changes
	result.Unjudged = slices.Clone(f.unjudged[:min(len(f.unjudged), host.MaxChanges)])
	if _, busy := errors.AsType[*BusyError](err); busy {
		result.Outcome = host.OutcomeBusy
	} else if err != nil {
		result.Outcome = host.OutcomeFailed
	} else if f.job.DryRun && len(changes) > 0 {
		result.Outcome = host.OutcomePending
	}
	result.Message = f.message(err)
	return result
}

// message shortens a long error to make room for the notes, by half at most.
func (f *Findings) message(err error) string {
	notes := f.withoutMachine(f.tidy(strings.Join(append(f.unjudgedNote(), f.notes...), "; "), maxMessage))
	if err == nil {
		return notes
	}
	failure := f.withoutMachine(f.tidy(err.Error(), 1000))
	if notes == "" {
		return failure
	}
	return text.Line(failure, max(maxMessage/2, maxMessage-len(notes)-len("…; "))) + "; " + notes
}

// unjudgedNote is for wherever only the message is shown, as in a drift check's condition.
func (f *Findings) unjudgedNote() []string {
	const shown = 3
	if len(f.unjudged) == 0 {
		return nil
	}
	var names []string
	for _, name := range f.unjudged[:min(len(f.unjudged), shown)] {
		names = append(names, text.Line(name, 60))
	}
	note := "check mode cannot tell what these would change: " + strings.Join(names, ", ")
	if rest := len(f.unjudged) - shown; rest > 0 {
		note += fmt.Sprintf(" and %d more", rest)
	}
	return []string{note}
}

func byName(a, b host.Change) int {
	return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Property, b.Property), rank(a)-rank(b))
}

func rank(c host.Change) int {
	if c.Applied || c.Discarded {
		return 0
	}
	return 1
}

// tidy makes one safe line, without the paths that differ between machines.
func (f *Findings) tidy(s string, limit int) string {
	s = f.job.Commands.Log.Clean(s)
	if f.job.Dir != "" {
		s = strings.ReplaceAll(s, f.job.Dir+"/", "")
	}
	return text.Line(strings.ReplaceAll(s, f.job.Commands.StateDir, "$SKEIN_STATE_DIR"), limit)
}

func (f *Findings) withoutMachine(s string) string {
	name, err := regexp.Compile(`\b` + regexp.QuoteMeta(f.job.Commands.Machine) + `\b`)
	if err != nil || f.job.Commands.Machine == "" {
		return s
	}
	return name.ReplaceAllLiteralString(s, "$SKEIN_MACHINE")
}

// quoted runs from the first opening quote to the last quote, because a value
// may hold quotes of its own.
var quoted = regexp.MustCompile(`(?s)(^|\W)['"].*['"]`)

// withoutValues makes a tool's error message fit to store. The tools quote
// the values that they mention, and known lists any that they might not.
func withoutValues(message string, known []string) string {
	const shortest = 4 // Shorter ones would match inside ordinary words.
	for _, value := range slices.SortedFunc(slices.Values(known), func(a, b string) int { return len(b) - len(a) }) {
		if value = strings.TrimSpace(value); len(value) >= shortest {
			message = strings.ReplaceAll(message, value, "…")
		}
	}
	return quoted.ReplaceAllString(message, "$1'…'")
}
