package dashboard

import (
	"cmp"
	"html/template"
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/docs"
	"github.com/skein-fleet/skein/internal/autoscale"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// parseTemplates takes the path that every address of the dashboard starts with.
func parseTemplates(root string) *template.Template {
	advice := readAdvice(docs.Troubleshooting)
	return template.Must(template.New("").Funcs(template.FuncMap{
		"root":    func() string { return root },
		"age":     func(t time.Time) string { return table.Age(t, time.Now()) },
		"stamp":   func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"advice":  func(reason string) string { return advice[reason] },
		"number":  autoscale.Number,
		"count":   view.Count,
		"quorum":  view.QuorumLine,
		"alarms":  view.ClusterAlarms,
		"phases":  view.PhaseLine,
		"state":   view.MachineState,
		"ref":     v1.RefOf,
		"money":   view.Money,
		"tone":    tone,
		"spans":   spans,
		"region":  table.Region,
		"href":    href,
		"healthy": healthy,
		"few":     func(names []string) []string { return first(names, 4) },
		"minus":   func(a, b int) int { return a - b },
	}).ParseFS(files, "templates/*.html"))
}

// tone is the class of a state's colour and shape.
func tone(state string) string {
	switch t := view.Tone(state); {
	case t == terminal.Good || state == string(v1.VerdictPassed):
		return "good"
	case t == terminal.Bad || state == "NotReady":
		return "bad"
	case state == string(v1.PhaseStandby) || state == v1.ConditionPaused:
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

// readAdvice returns the last column of the manual's tables, by the reasons in the first.
func readAdvice(manual string) map[string]string {
	links := regexp.MustCompile(`\[([^\]]*)\]\([^)]*\)`)
	advice := map[string]string{}
	for line := range strings.Lines(manual) {
		cells := strings.Split(strings.Trim(line, "| \r\n"), " | ")
		if !strings.HasPrefix(line, "| `") || len(cells) != 3 {
			continue
		}
		for _, reason := range spans(cells[0]) {
			if reason.Code {
				advice[reason.Text] = cmp.Or(advice[reason.Text], links.ReplaceAllString(cells[2], "$1"))
			}
		}
	}
	for reason, text := range advice {
		if other, ok := strings.CutPrefix(text, "As for "); ok {
			advice[reason] = cmp.Or(advice[strings.Trim(other, "`")], text)
		}
	}
	return advice
}

// printed returns what the command would print.
func printed(draw func(*terminal.Printer)) string { return strings.TrimSpace(terminal.Capture(draw)) }
