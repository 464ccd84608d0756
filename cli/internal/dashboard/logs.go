package dashboard

import (
	"fmt"
	"hash/fnv"
	"strings"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/terminal"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

type logLine struct{ Key, Text string }

type logsData struct {
	Name, Unit string
	Lines      []logLine
	Err        error
	Journals   bool
	// App is true if these are the lines of the application, which HasApp says that the machine has.
	App, HasApp bool
}

func (d *Dashboard) logs(r *request) (page, error) {
	data := logsData{Name: r.PathValue("name"), Unit: r.URL.Query().Get("unit"), Journals: may(r.state.User, v1.RoleOperator)}
	r.SetPathValue("kind", "machine")
	m, err := r.named()
	if err != nil {
		return page{}, err
	}
	data.HasApp = m.(*v1.Machine).Spec.App != nil
	data.App = data.HasApp && data.Journals && !r.URL.Query().Has("unit")
	var out v1.Output
	out, data.Err = live.Logs(r.Context(), d.client, data.Name, client.LogOptions{Unit: data.Unit, App: data.App})
	data.Lines = keyedLines(printed(func(p *terminal.Printer) { p.Printf("%s", out.Text) }))
	p := page{Title: "Logs of " + data.Name, Section: "machines", template: "logs", Data: data}
	if data.Unit == "" && !data.App { // Each read of a journal starts a process on the machine.
		p.Refresh = fromAgent
	}
	return p, nil
}

// keyedLines names each line by its text, since its number changes when the agent drops older ones.
func keyedLines(text string) (lines []logLine) {
	seen := map[uint64]int{}
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		hash := fnv.New64a()
		hash.Write([]byte(line))
		sum := hash.Sum64()
		seen[sum]++
		lines = append(lines, logLine{fmt.Sprintf("%x-%d", sum, seen[sum]), line + "\n"})
	}
	return lines
}
