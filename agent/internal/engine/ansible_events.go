package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
)

// ansibleEvent is a line from the callback plugin.
type ansibleEvent struct {
	Event   string `json:"event"`
	Play    string `json:"play"`
	Task    string `json:"task"`
	Module  string `json:"module"`
	Place   string `json:"place"`
	Applied bool   `json:"applied"`
	// Counted marks a change that Ansible's totals include.
	Counted bool     `json:"counted"`
	Diff    string   `json:"diff"`
	Message string   `json:"message"`
	Values  []string `json:"values"`

	// The rest are Ansible's own totals.
	Hosts    int `json:"hosts"`
	Changes  int `json:"changes"`
	Failures int `json:"failures"`
	Rescues  int `json:"rescues"`
}

func (e ansibleEvent) resource() string { return "Task[" + e.Task + "]" }

// ansibleRun follows one run's output.
type ansibleRun struct {
	found *Findings
	// failed is the last task that failed. Earlier ones were rescued.
	failed, stats *ansibleEvent
	// changes and failures count events. Ansible takes a broken plugin as a mere
	// warning, so only its totals show that one was lost.
	changes, failures int
	// cutShort is set if an event arrived in part.
	cutShort bool
	skipped  []string
	// inventoryFrom is where an inventory that is not used was named.
	inventoryFrom string
	// complaint and place describe an error that stopped Ansible outside any task.
	complaint, place string
}

func (r *ansibleRun) event(line string) {
	var event ansibleEvent
	if json.Unmarshal([]byte(line), &event) != nil {
		r.cutShort = r.cutShort || strings.HasPrefix(line, `{"event":`)
		return
	}
	switch event.Event {
	case "changed":
		if event.Counted {
			r.changes++
		}
		r.found.change(event.resource(), event.Module, event.Applied)
		r.found.detail("%s %s\n%s", event.resource(), event.Module, strings.TrimSpace(event.Diff))
	case "failed":
		r.failed = &event
		r.failures++
		r.found.detail("%s failed: %s", event.resource(), event.Message)
	case "skipped":
		if name := "Play[" + r.found.tidy(event.Play, 100) + "]"; len(r.skipped) < maxDistinct && !slices.Contains(r.skipped, name) {
			r.skipped = append(r.skipped, name)
		}
	case "unjudged":
		r.found.cannotJudge(event.resource())
	case "inventory":
		r.inventoryFrom = event.Place
	case "stats":
		r.stats = &event
	}
}

var (
	ansibleComplaint = regexp.MustCompile(`^(?:ERROR!|ERROR:|\[ERROR\]:) (.*)`)
	ansiblePlace     = regexp.MustCompile(`^(?:The error appears to be in '(.*)': line |Origin: ([^:]*):)(\d+)`)
)

func (r *ansibleRun) console(line string) {
	if match := ansibleComplaint.FindStringSubmatch(line); match != nil && r.complaint == "" {
		r.complaint = match[1]
	}
	if strings.HasPrefix(line, "Syntax Error while loading YAML") || strings.HasPrefix(line, "[ERROR]: YAML parsing failed") {
		r.complaint = "syntax error in YAML" // What came before is about trying JSON.
	}
	if match := ansiblePlace.FindStringSubmatch(line); match != nil && r.complaint != "" && r.place == "" {
		r.place = fmt.Sprintf(" (%s%s:%s)", match[1], match[2], match[3])
	}
	if r.complaint != "" {
		r.found.detail("%s", line)
	}
}

// noteOmissions says what of the bundle had no part in the run.
func (r *ansibleRun) noteOmissions() {
	if r.inventoryFrom != "" {
		r.found.note("the inventory that %s names is not used, nor are its variables; put those in group_vars beside the playbook", r.inventoryFrom)
	}
	if len(r.skipped) == 0 {
		return
	}
	const room = maxMessage * 2 / 3
	listed := 0
	for length := 0; listed < len(r.skipped) && length+len(r.skipped[listed]) < room; listed++ {
		length += len(r.skipped[listed]) + len(", ")
	}
	names := strings.Join(r.skipped[:listed], ", ")
	if rest := r.skipped[listed:]; len(rest) > 0 {
		names += fmt.Sprintf(" and %d more in `skein logs`", len(rest))
		r.found.job.Commands.Log.Printf(output.Config, "skipped %s", strings.Join(rest, "\nskipped "))
	}
	r.found.note("skipped, for hosts that are not in config.groups: %s", names)
}

func (r *ansibleRun) verdict(runErr error) error {
	r.noteOmissions()
	tasksFailed, dir := r.stats != nil && r.stats.Failures > 0, r.found.job.Dir
	switch {
	case command.Status(runErr) < 0:
		return fmt.Errorf("ansible: %w", runErr)
	case tasksFailed && r.failed != nil:
		reason := ansibleReason(r.failed.Message, r.failed.Values, dir)
		return fmt.Errorf("%s failed (%s): %s", r.failed.resource(), r.failed.Place, cmp.Or(reason, "no reason given"))
	case runErr != nil && r.complaint != "":
		return errors.New(ansibleReason(r.complaint, nil, dir) + r.place)
	case runErr != nil:
		return fmt.Errorf("ansible: %w", runErr)
	case r.stats == nil || r.cutShort:
		return errors.New("the report from Ansible is incomplete")
	case r.changes < r.stats.Changes || r.failures < r.stats.Failures+r.stats.Rescues:
		return fmt.Errorf("the report from Ansible is incomplete: it lists %d of %d changed tasks, and %d of %d failed ones",
			r.changes, r.stats.Changes, r.failures, r.stats.Failures+r.stats.Rescues)
	case r.stats.Hosts == 0:
		return errors.New("the playbook matches no host, or has no tasks; write hosts: all, or list a play's group in config.groups")
	}
	return nil
}
