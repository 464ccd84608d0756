package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func dryRunFindings() *Findings {
	return NewFindings(Job{DryRun: true, Diff: true, Dir: "/state/b", Commands: command.Runner{StateDir: "/state", Log: &output.Log{}}})
}

const puppetSample = `--- !ruby/object:Puppet::Transaction::Report
status: failed
logs:
- {source: "/Stage[main]/Main/Service[web]", message: "Would have triggered 'refresh' from 1 event"}
resource_statuses:
  Service[web]: {resource_type: Service, containment_path: ["Stage[main]", Main, "Service[web]"]}
  User[app]:
    out_of_sync: true
    events: [{property: comment, status: noop, message: "should be hunter22"}]
  Db[app]:
    failed: true
    file: /state/b/site.pp
    line: 3
    events: [{status: failure, desired_value: [hunter22], message: "change from a to hunter22 failed: hunter22 is weak"}]
`

func TestAPuppetReportGivesNamesAndKeepsValuesApart(t *testing.T) {
	report, err := parsePuppetReport([]byte(puppetSample))
	if err != nil {
		t.Fatal(err)
	}
	found := dryRunFindings()
	got := found.Result(report.collect(found))
	changes := []host.Change{{Resource: "Service[web]", Property: "restart"}, {Resource: "User[app]", Property: "comment"}}
	if got.Message != "Db[app] failed (file: site.pp, line: 3): … is weak" || !slices.Equal(got.Changes, changes) {
		t.Errorf("got %+v", got)
	}
	if !strings.Contains(found.Diff(), "should be hunter22") {
		t.Errorf("the diff is %q", found.Diff())
	}
}

func TestValuesWithQuotesOfTheirOwnAreHidden(t *testing.T) {
	if got := withoutValues(`couldn't run 'echo 'a' secret "b"': status 1`, nil); got != `couldn't run '…': status 1` {
		t.Errorf("got %q", got)
	}
}

func TestALongListKeepsWhatReallyChanged(t *testing.T) {
	found := dryRunFindings()
	for i := range maxDistinct + 5 {
		found.change(fmt.Sprint("File", i), "", false)
	}
	found.change("Zone", "", true)
	got := found.Result(nil)
	if len(got.Changes) != host.MaxChanges || !got.Changes[host.MaxChanges-1].Applied || got.Omitted != maxDistinct+6-host.MaxChanges {
		t.Errorf("%d changes, %d omitted", len(got.Changes), got.Omitted)
	}
}

func TestAnIncompleteAnsibleRunIsNeverClean(t *testing.T) {
	for _, lines := range [][]string{
		nil,
		{`{"event": "changed", "task": "cut sh`, `{"event": "stats", "hosts": 1}`},
		{`{"event": "changed", "task": "uncounted"}`, `{"event": "stats", "hosts": 1, "changes": 1}`},
		{`{"event": "stats", "hosts": 1, "rescues": 1}`},
	} {
		run := ansibleRun{found: dryRunFindings()}
		for _, line := range lines {
			run.event(line)
		}
		if run.verdict(nil) == nil {
			t.Errorf("%q passed", lines)
		}
	}
}

func wantSafe(t *testing.T, found *Findings, err error) {
	got := found.Result(err)
	if all := fmt.Sprint(got) + found.Diff(); text.Clean(all) != all || len(got.Changes) > host.MaxChanges {
		t.Errorf("unsafe result %q", all)
	}
}

func FuzzPuppetReport(f *testing.F) {
	f.Add([]byte(puppetSample))
	f.Fuzz(func(t *testing.T, data []byte) {
		if report, err := parsePuppetReport(data); err == nil {
			found := dryRunFindings()
			wantSafe(t, found, report.collect(found))
		}
	})
}

func FuzzAnsibleOutput(f *testing.F) {
	f.Add(`{"event": "changed", "task": "a\u001b", "diff": "+x"}` + "\nERROR! bad\n" + `{"event": "stats", "hosts": 1}`)
	f.Add(`{"event": "failed", "message": "'x'", "values": ["xxxx"]}` + "\n" + `{"event": "stats", "failures": 1}`)
	f.Fuzz(func(t *testing.T, data string) {
		run := ansibleRun{found: dryRunFindings()}
		for line := range strings.Lines(data) {
			run.event(line)
			run.console(line)
		}
		wantSafe(t, run.found, run.verdict(nil))
	})
}
