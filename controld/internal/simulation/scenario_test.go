package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var update = flag.Bool("update", false, "rewrite the expected output of scenario files; read the diff before you keep it")

// TestScenarios runs each story in testdata. A paragraph is a list of commands,
// then "----", then the decisions that followed and where they left the fleet.
// Machines are m1, m2… in the order of their creation. A machine boots in 30 s,
// drains in 15 s and applies a bundle in 5 s. The promises are checked throughout.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			content, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := &scenario{world: newWorld(1), manifest: newManifest(), committed: map[state.Record]string{}}
			s.watch, s.narrate = s.record, s.decide
			paragraphs := strings.Split(strings.TrimSpace(string(content)), "\n\n")
			for i, paragraph := range paragraphs {
				commands, want, expects := strings.Cut(paragraph, "\n----")
				var got string
				if failure := s.attempt(20, func() { got = s.play(commands) }); failure != "" {
					t.Fatal(failure)
				}
				if !expects {
					continue
				}
				if paragraphs[i] = commands + "\n----" + got; got != want && !*update {
					t.Fatalf("after\n%s\ngot:%s\nwant:%s", commands, got, want)
				}
			}
			if *update {
				if err := os.WriteFile(file, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

type scenario struct {
	*world
	manifest  manifest
	names     []string
	decisions []string
	// verbose adds every Event, every wait's words, the counts and the calls.
	verbose bool
	// inspected is true if the paragraph has looked at something else than the fleet's standing.
	inspected bool
	// committed has each live record as it was written.
	committed map[state.Record]string
}

func (s *scenario) play(commands string) string {
	s.decisions, s.inspected = nil, false
	clear(s.checks.calls)
	for line := range strings.Lines(commands) {
		if words := strings.Fields(line); !strings.HasPrefix(line, "#") {
			s.command(words[0], words[1:])
			s.run(10 * time.Millisecond)
		}
	}
	out := "\n" + strings.Join(slices.Concat(s.decisions, s.standing(), s.slotLines()), "\n")
	for i, name := range s.names {
		out = regexp.MustCompile(name+`(-[0-9a-f]{8})?`).ReplaceAllString(out, fmt.Sprint("m", i+1))
	}
	return out
}

func (s *scenario) command(verb string, args []string) {
	target := s.manifest.ref()
	if len(args) > 0 {
		if n, err := strconv.Atoi(strings.TrimPrefix(args[0], "m")); err == nil && args[0][0] == 'm' {
			target = v1.Ref{Kind: v1.KindMachine, Name: s.names[n-1]}
		}
	}
	instance := func() *instance { return s.linode.find(state.Machines.Get(s.view(), target.Name).Status.Instance.ID) }
	force := slices.Contains(args, "--force")
	switch verb {
	case "apply":
		for _, setting := range args {
			s.manifest.set(setting)
		}
		s.apply(s.manifest)
	case "run":
		s.run(duration(args[0]))
	case "failover":
		s.loseLeader("is killed", time.Second)
	case "starve":
		s.starve(duration(args[0]), 15*time.Second, 25*time.Second)
	case "outage":
		s.loseLeader("is lost with the quorum", 5*time.Minute)
	case "full", "free":
		s.linode.full[args[0]] = verb == "full"
	case "barren", "fertile":
		s.linode.barren[args[0]] = verb == "barren"
	case "afflict":
		s.afflict(instance(), ailment(strings.Join(args[1:], " ")), 24*time.Hour)
	case "relapse": // Each machine fails its checks soon after its start.
		s.every(time.Minute, func() {
			for _, in := range s.linode.ours() {
				if in.agent != nil && in.agent.toldReady {
					s.afflict(in, failingChecks, 24*time.Hour)
				}
			}
		})
	case "mend":
		s.mend(instance())
	case "protect":
		s.edit(target, verb, func(m *v1.Machine) { m.Spec.Protected = true })
	case "hook", "unhook":
		s.edit(target, verb, func(m *v1.Machine) {
			if metav1.SetMetaDataAnnotation(&m.ObjectMeta, args[1], ""); verb == "unhook" {
				delete(m.Annotations, args[1])
			}
		})
	case "delete":
		s.delete(target, force)
	case "freeze":
		s.freeze(strings.Join(args, " "))
	case "harm-after":
		s.harmDelay = duration(args[0])
	case "linode-down":
		s.linode.downUntil = s.now.Add(duration(args[0]))
	case "linger":
		s.linode.linger = duration(args[0])
	case "untag":
		instance().Tags = nil
	case "next":
		s.linode.next = append(s.linode.next, [2]string{args[0], args[1]})
	case "by-hand":
		s.byHand(args[0], args[1])
	case "lose-volume":
		s.loseVolume()
	case "delete-slot":
		s.delete(v1.Ref{Kind: v1.KindSlot, Name: args[0]}, force)
	case "replace-slot":
		s.act(v1.Ref{Kind: v1.KindSlot, Name: args[0]}, v1.ActionReplace)
	case "old-agents":
		s.oldAgents = true
	case "undo-secret":
		s.act(v1.Ref{Kind: v1.KindSecret, Name: "db"}, v1.ActionUndo)
	case "verbose":
		s.verbose = true
	default:
		if !s.commandRuns(verb, args) && !s.tend(verb, target, args) && !s.inspect(verb, target, args) && !s.stage(verb, args, instance) && !s.feed(verb, args, instance) {
			s.force(target, v1.Action(verb), force)
		}
	}
}

func duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		panic(err)
	}
	return d
}

func (m *manifest) set(setting string) {
	name, value, _ := strings.Cut(setting, "=")
	switch field := reflect.ValueOf(m).Elem().FieldByName(name); field.Interface().(type) {
	case intstr.IntOrString:
		field.Set(reflect.ValueOf(intstr.Parse(value)))
	case []string:
		field.Set(reflect.ValueOf(strings.Split(value, ",")))
	case int32:
		field.SetInt(int64(intstr.Parse(value).IntVal))
	case bool:
		field.SetBool(value == "true")
	default:
		field.SetString(value)
	}
}

func (s *scenario) alias(m *v1.Machine) string {
	if !slices.Contains(s.names, m.Name) {
		s.names = append(s.names, m.Name)
	}
	return fmt.Sprint("m", 1+slices.Index(s.names, m.Name))
}

func runs(m *v1.Machine) string {
	what := m.Spec.ProviderSpec.Value.Image
	if c := m.Spec.Config; c != nil {
		what += "+" + bundleName(c.Resolved.Digest)
	}
	if app := m.Spec.App; app != nil {
		what += " running " + bundleName(app.Digest)
	}
	if slot := m.Labels[v1.LabelSlot]; slot != "" {
		what += " as " + slot
	}
	if m.Status.Instance.Type != "" {
		what += " on " + m.Type()
	}
	if m.Labels[v1.LabelPool] != "" {
		what += " in " + m.Spec.FailureDomain
	}
	return what
}

func (s *scenario) decide(format string, args ...any) {
	s.decisions = append(s.decisions, fmt.Sprintf("%6s ", s.now.Sub(epoch).Truncate(time.Second))+fmt.Sprintf(format, args...))
}

func (s *scenario) record(c state.Change) {
	s.checkUnaltered(c)
	old, _ := c.Old.(*v1.Machine)
	switch record := c.New.(type) {
	case *v1.Event:
		if s.history.heard == nil && onlyRepeatsAWait(record) {
			return
		}
		if s.verbose && !slices.Contains([]string{"Created", "Ready", "Deleted"}, record.Reason) && !strings.Contains(record.Message, "cloned-by-hand") {
			s.decide("%s %s: %s", record.InvolvedObject.Name, record.Reason, record.Message)
		} else if record.InvolvedObject.Name == "web" && record.Reason != "RolloutComplete" {
			s.decide("%s", record.Reason)
		}
	case *v1.Machine:
		switch {
		case old == nil:
			s.decide("create %s: %s", s.alias(record), runs(record))
		case old.Status.Removal == nil && record.Status.Removal != nil && !s.verbose:
			s.decide("remove %s: %s", s.alias(record), record.Status.Removal.Reason)
		case old.Status.Revision.InPlace != record.Status.Revision.InPlace:
			s.decide("move %s in place: %s", s.alias(record), runs(record))
		case old.Status.Update == nil && record.Status.Update != nil:
			s.decide("turn of %s", s.alias(record))
		}
	}
}

func (s *scenario) standing() []string {
	owner := state.OwnerOf(s.view(), s.manifest.ref())
	if s.inspected {
		return nil
	} else if owner == nil {
		return []string{"the fleet is gone"}
	}
	var machines []string
	for _, name := range s.names {
		if m := state.Machines.Get(s.view(), name); m != nil {
			machines = append(machines, fmt.Sprintf("%s %s %s", s.alias(m), runs(m), m.Status.Phase))
		}
	}
	lines := []string{"machines: " + strings.Join(machines, ", ")}
	if lifecycle.IsTrue(owner.OwnerStatus().Conditions, v1.ConditionReady) {
		lines = append(lines, "ready")
	}
	status := owner.OwnerStatus()
	for _, wait := range status.Waiting {
		line := "waiting: " + wait.Reason
		if s.verbose {
			line = fmt.Sprintf("%s: %s: %s; until %s", map[bool]string{true: "trouble", false: "waiting"}[wait.Trouble], wait.Reason, wait.Message, wait.Until)
		}
		lines = append(lines, line)
	}
	if !s.verbose {
		return lines
	}
	counts := fmt.Sprintf("status: %d ready, %d available, %d up to date", status.ReadyReplicas, status.AvailableReplicas, status.UpToDateReplicas)
	for _, c := range status.Conditions {
		counts += ", " + c.Reason
	}
	calls := "calls:"
	for _, op := range slices.Sorted(maps.Keys(s.checks.calls)) {
		calls += fmt.Sprintf(" %s=%d", op, s.checks.calls[op])
	}
	return append(lines, counts, calls)
}
