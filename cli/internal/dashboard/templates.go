package dashboard

import (
	"html/template"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/autoscale"
	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// parseTemplates takes the path that every address of the dashboard starts with.
func parseTemplates(root string) *template.Template {
	advice := readAdvice()
	return template.Must(template.New("").Funcs(template.FuncMap{
		"root":     func() string { return root },
		"age":      func(t time.Time) string { return table.Age(t, time.Now()) },
		"stamp":    stamp,
		"now":      time.Now,
		"seconds":  func(d v1.Duration) v1.Duration { return v1.Duration(d.Std().Round(time.Second)) },
		"advice":   func(reason string) string { return advice[reason] },
		"number":   autoscale.Number,
		"count":    view.Count,
		"quorum":   view.QuorumLine,
		"alarms":   view.ClusterAlarms,
		"phases":   view.PhaseLine,
		"state":    view.MachineState,
		"ref":      v1.RefOf,
		"money":    view.Money,
		"tone":     tone,
		"spans":    spans,
		"region":   table.Region,
		"href":     href,
		"healthy":  healthy,
		"few":      func(names []string) []string { return first(names, 4) },
		"check":    view.CheckState,
		"urgent":   func(list []view.Trouble) []view.Trouble { return first(list, 12) },
		"effect":   view.EffectLines,
		"app":      table.App,
		"appFacts": view.AppFacts,
		"digest":   table.Digest,
		"command":  table.Command,
		"lines":    func(text string) []string { return strings.Split(text, "\n") },
		"minus":    func(a, b int) int { return a - b },
	}).ParseFS(files, "templates/*.html"))
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// tone is the class of a state's colour and shape.
func tone(state string) string {
	switch t := view.Tone(state); {
	case t == terminal.Good || state == string(v1.VerdictPassed):
		return "good"
	case t == terminal.Bad || state == "NotReady" || state == string(host.RunUnknown):
		return "bad"
	case state == string(v1.PhaseStandby) || state == v1.ConditionPaused || state == string(host.RunSkipped):
		return "idle"
	}
	return "busy"
}

func healthy(c metav1.Condition) bool { return c.Status == metav1.ConditionTrue }

// href is the path of an object's page, or empty if its kind has none.
func href(ref v1.Ref) string {
	if view.KindOf(ref.Kind).HasPage() {
		return "/" + ref.String()
	}
	return ""
}

type span struct {
	Text string
	Code bool
}

// spans finds what stands between backticks.
func spans(text string) (list []span) {
	parts := strings.Split(text, "`")
	if len(parts)%2 == 0 {
		return []span{{Text: text}}
	}
	for i, part := range parts {
		list = append(list, span{part, i%2 == 1})
	}
	return list
}

// printed returns what the command would print.
func printed(draw func(*terminal.Printer)) string { return strings.TrimSpace(terminal.Capture(draw)) }
