package plan_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var update = flag.Bool("update", false, "rewrite what the cases expect; read the diff before you keep it")

// TestCases puts a planner in one exact situation, which the simulation may meet
// rarely or never, and compares all that it decides. testdata/README.md has the notation.
func TestCases(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			content, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			paragraphs, given := strings.Split(strings.TrimSpace(string(content)), "\n\n"), ""
			for i, paragraph := range paragraphs {
				commands, want, isCase := strings.Cut(paragraph, "\n----")
				if !isCase {
					given = paragraph
					continue
				}
				t.Run(strconv.Itoa(i), func(t *testing.T) {
					got := play(t, given+"\n"+commands)
					if paragraphs[i] = commands + "\n----" + got; got != want && !*update {
						t.Errorf("\n%s\ngot:%s\nwant:%s", commands, got, want)
					}
				})
			}
			if *update {
				if err := os.WriteFile(file, []byte(strings.Join(paragraphs, "\n\n")+"\n"), 0o644); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func play(t *testing.T, commands string) string {
	// A pass that never ends would stop the leader. No case takes a thousandth of this.
	defer time.AfterFunc(time.Minute, func() { panic("a pass does not end:\n" + commands) }).Stop()
	defer func() {
		if r := recover(); r != nil {
			t.Errorf("%s\npanic: %v", commands, r)
		}
	}()
	s := newStage()
	for line := range strings.Lines(commands) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		for command := range strings.SplitSeq(os.Expand(line, names.NodeLabel), ";") {
			words := strings.Fields(command)
			if !s.act(words[0], words[1:]) {
				s.arrange(words[0], words[1:])
			}
		}
	}
	return s.out.String()
}

// act runs the commands that have a planner decide, and reports whether it knew the verb.
func (s *stage) act(verb string, args []string) bool {
	switch verb {
	case "plan", "explain":
		s.subject, s.wordy = s.subjectOf(args[0]), verb == "explain"
		s.tell(s.decide)
	case "answer":
		var result cloud.Result
		set(&result, args)
		s.tell(func() plan.Next {
			notes := plan.Notes{Next: s.answer(s.pending[0], result)}
			if notes.Requests == nil {
				notes.Add(plan.Notes{Next: s.decide()})
			}
			return notes.Next
		})
	case "keep":
		s.subject, s.wordy = s.subjectOf(args[0]), true
		s.tell(s.keep)
	case "quietly":
		before := s.out.String()
		s.act(args[0], args[1:])
		s.out.Reset()
		s.out.WriteString(before)
	case "project":
		s.commit()
		p := preview.Write{Before: s.d, After: s.d, Env: admit.Env{Settings: s.w.Settings, Now: s.w.Now}}.Project(s.ref)[0].Whole
		if len(s.d.Changes()) > 0 {
			panic("a projection wrote to the state")
		}
		s.say("%d now, %d at the peak, %d after; create %d, replace %v, in place %v, delete %v", p.Before, p.Peak, p.After, p.Create, p.Replace, p.InPlace, p.Delete)
	case "owned":
		for _, d := range state.Deployments.InFleet(s.d, s.ref) {
			if len(d.OwnerReferences) > 0 {
				s.say("deployment in %s: %d wanted, generation %d", d.Spec.Template.Spec.FailureDomain, *d.Spec.Replicas, d.Generation)
			}
		}
		var sets []string
		for _, set := range state.Sets.InFleet(s.d, s.ref) {
			v, c := set.Spec.Template.Spec.ProviderSpec.Value, set.Status
			sets = append(sets, fmt.Sprintf("set of %s %v in %s: %d wanted, %d available, %d drifted, %d deleting, %d waits, generation %d seen as %d",
				v.Image, v.Tags, v.Region, *set.Spec.Replicas, c.AvailableReplicas, c.DriftedReplicas, c.DeletingReplicas, len(c.Waiting), set.Generation, c.ObservedGeneration))
		}
		slices.Sort(sets)
		s.say("%s", cmp.Or(strings.Join(sets, "\n"), "no sets"))
	case "board":
		for _, f := range s.board.Read() {
			s.say("the board has %s at %d: %s", f.Name, f.Desired, f.Message)
		}
	default:
		return false
	}
	return true
}

func (s *stage) say(format string, args ...any) { fmt.Fprintf(&s.out, "\n"+format, args...) }

func (s *stage) subjectOf(name string) plan.Subject {
	switch {
	case name == "web":
		return plan.FleetSubject(s.ref)
	case name == "autoscale":
		return plan.Subject{Kind: name, Name: s.ref.Kind + "/web"}
	case name == "port":
		return plan.PortSubject(front)
	case name == "ports":
		return plan.Subject{Kind: plan.OfPort}
	case name == "listings":
		return slot.Listings
	case name == "prices":
		return plan.Subject{Kind: slot.Listings.Kind, Name: name}
	case name == "g":
		return plan.Subject{Kind: plan.OfGroup, Name: name}
	case strings.HasPrefix(name, "web-"):
		return plan.Subject{Kind: "slot", Name: name}
	case len(name) == 1:
		return plan.Subject{Kind: plan.OfMachine, Name: uidOf(name)}
	}
	return plan.Subject{Kind: name}
}

func (s *stage) decide() plan.Next { return s.run(s.subject) }

// run plans a subject, having first counted the machines as the leader would.
func (s *stage) run(subject plan.Subject) plan.Next {
	s.w.Census = s.others
	clear(s.w.Serving)
	for _, m := range state.Machines.List(s.d) {
		s.w.Count(m, 1)
		s.w.CountServing(m, 1)
		if s.w.ByLabel[m.Status.Instance.Label] = string(m.UID); m.Status.Instance.ID != 0 {
			s.w.ByID[m.Status.Instance.ID] = string(m.UID)
		}
	}
	i := slices.IndexFunc(s.planners, func(p plan.Planner) bool { return p.Kind == subject.Kind })
	return s.planners[i].Plan(s.d, s.w, subject.Name)
}

func (s *stage) answer(r plan.Request, result cloud.Result) plan.Next {
	if r.For = cmp.Or(r.For, s.subject); result.Err != nil {
		result.Err.Reason = "no"
	}
	s.w.Rand = rand.New(rand.NewPCG(3, 4)) // A retry's jitter must not depend on what was drawn before.
	return r.Answered(s.d, s.w, plan.Answer{Request: &r, Result: result, AskedAt: s.w.Now})
}

// keep plans a slot, and answers its reads from what Linode holds, until it wants a write or nothing.
func (s *stage) keep() plan.Next {
	if !s.listed {
		s.listed = true
		for _, r := range s.run(slot.Listings).Requests {
			s.answer(r, s.linode)
		}
	}
	for range 10 {
		next := s.decide()
		if len(next.Requests) == 0 || next.Requests[0].Call.Op.Writes() {
			return next
		}
		call, result := next.Requests[0].Call, s.linode
		if s.say("reads %s", call.Op); call.Op == cloud.OpGetVolume && len(result.Volumes) == 0 || call.Op == cloud.OpGetAddress && len(result.Addresses) == 0 {
			result.Err = &cloud.Error{Fault: cloud.NotFound}
		}
		s.answer(next.Requests[0], result)
	}
	panic("it reads without end")
}

// records has all that a decision may write, by the name that the cases use.
func (s *stage) records() map[string]state.Record {
	all := map[string]state.Record{"cluster": state.ClusterOf(s.d)}
	if owner := state.OwnerOf(s.d, s.ref); owner != nil {
		all["web"] = owner
	}
	if h := state.HistoryOf(s.d, s.ref); h != nil {
		all["history"] = h
	}
	for _, m := range state.Machines.List(s.d) {
		all[m.Name] = m
	}
	for _, slot := range state.Slots.List(s.d) {
		all[slot.Name] = slot
	}
	for _, g := range state.Groups.List(s.d) {
		all[g.Name] = g
	}
	for _, t := range state.Tombstones.List(s.d) {
		all["tombstone of "+t.Machine] = t
	}
	for _, r := range state.Rhythms.List(s.d) {
		all["rhythm"] = r
	}
	return all
}

// tell says what a decision wrote, why it waits, and what it asks of the leader.
func (s *stage) tell(decide func() plan.Next) {
	s.commit()
	if s.out.Len() > 0 {
		s.say("then")
	}
	from, before, was := s.out.Len(), s.records(), map[string]fields{}
	for name, record := range before {
		was[name] = flatten(record)
	}
	next := decide()
	for name, record := range before {
		if !maps.Equal(was[name], flatten(record)) {
			panic("a stored record was changed in place: " + name)
		}
	}
	after := s.records()
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if after[name] == nil {
			s.say("%s is gone", name)
		}
	}
	var written []string
	for name, record := range after {
		if record == before[name] {
			continue
		}
		if m, ok := record.(*v1.Machine); ok && before[name] == nil {
			written = append(written, describe(m))
		} else if changes := flatten(record).since(was[name]); changes != "" {
			written = append(written, drawn.ReplaceAllString(name+": "+changes, "$1*"))
		}
	}
	slices.Sort(written)
	for _, line := range written {
		s.say("%s", line)
	}
	s.tellWords(after[strings.TrimSuffix(s.subject.Name, uidOf(""))])
	if s.tellNext(next); s.out.Len() == from {
		s.say("nothing")
	}
	s.commit()
}

// drawn matches the names that end in random letters.
var drawn = regexp.MustCompile(`(web-|drain-|skein-c-)[a-z0-9]{4}[a-z0-9-]+`)

func describe(m *v1.Machine) string {
	v := lifecycle.Provider(m)
	words := []string{"create", v.Image, "in", v.Region, m.Labels[v1.LabelSlot]}
	for _, check := range m.Spec.Readiness {
		words = append(words, "checking "+check.Name)
	}
	for _, tag := range v.Tags {
		words = append(words, "tagged "+tag)
	}
	if tier := m.Labels["tier"]; tier != "" {
		words = append(words, "in tier "+tier)
	}
	if n := m.Status.Revision.Converge; n > 0 {
		words = append(words, fmt.Sprint("converged to ", n))
	}
	if lifecycle.StandIn(m) {
		words = append(words, "as a stand-in")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (s *stage) tellWords(subject state.Record) {
	var lines []string
	add := func(line, words string) {
		if s.wordy {
			line += ": " + words
		}
		lines = append(lines, drawn.ReplaceAllString(line, "$1*"))
	}
	for _, c := range s.d.Changes() {
		if e, ok := c.New.(*v1.Event); ok {
			add(fmt.Sprintf("%s %s of %s", strings.ToLower(e.Type), e.Reason, e.InvolvedObject.Name), e.Message)
		}
	}
	var waits []v1.Wait
	switch subject := subject.(type) {
	case *v1.Machine:
		waits = subject.Status.Waiting
	case *v1.Slot:
		waits = subject.Status.Waiting
	case v1.Owner:
		waits = subject.OwnerStatus().Waiting
	}
	for _, w := range waits {
		add(map[bool]string{true: "trouble ", false: "waiting "}[w.Trouble]+w.Reason, w.Message+"; until "+w.Until)
	}
	for _, line := range lines {
		s.say("%s", line)
	}
}

func (s *stage) tellNext(next plan.Next) {
	s.pending = next.Requests
	for _, r := range next.Requests {
		line := strings.TrimSpace("call " + string(r.Call.Op) + " " + flatten(r.Call).since(fields{"Op": string(r.Call.Op)}))
		if r.For = cmp.Or(r.For, s.subject); r.Paced != nil {
			if goes, at := r.Paced(s.w, &r, 0); !goes {
				line += ", not before " + clock(at)
			} else if goes, _ := r.Paced(s.w, &r, 1); !goes {
				line += ", one at a time"
			}
		}
		s.say("%s", line)
	}
	var asks []string
	list := func(verb string, subjects []plan.Subject) {
		var names []string
		for _, subject := range subjects {
			name := cmp.Or(strings.TrimSuffix(subject.Name, uidOf("")), subject.Kind)
			if subject.Kind == plan.OfQuery {
				name = subject.Kind
			}
			names = append(names, name)
		}
		if slices.Sort(names); len(names) > 0 {
			asks = append(asks, verb+" "+strings.Join(slices.Compact(names), ", "))
		}
	}
	list("wakes", next.Wake)
	list("awaits", next.Awaits)
	if next.Watchful {
		asks = append(asks, "watches the cluster")
	}
	// Every machine with an agent is planned again when that would be silent.
	if silence := s.w.Now.Add(s.w.Silence()); !next.WakeAt.IsZero() && (s.subject.Kind != plan.OfMachine || next.WakeAt.Sub(silence).Abs() >= time.Second) {
		asks = append(asks, "again at "+clock(next.WakeAt))
	}
	if len(asks) > 0 {
		s.say("%s", strings.Join(asks, "; "))
	}
}
