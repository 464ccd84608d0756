package tidy

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestRecordsGoWhenTheirTimeIsUp(t *testing.T) {
	now, d := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), state.NewStore().Draft()
	for name, over := range map[string]time.Duration{"due": 0, "over": time.Second} {
		state.Tombstones.Put(d, &state.Tombstone{Key: state.Key{Name: name}, At: now.Add(-tombstoneLife - over)})
		state.JoinTokens.Put(d, &state.JoinToken{Key: state.Key{Name: name}, ExpiresAt: now.Add(-over)})
		state.Runs.Put(d, run(name, "", now.Add(-runLife-over)))
	}
	Planner().Plan(d, &plan.World{Now: now}, "")
	if got := fmt.Sprint(state.Tombstones.Names(d), state.JoinTokens.Names(d), state.Runs.Names(d)); got != "[due] [due] [due]" {
		t.Errorf("kept %s", got)
	}

	for i := range runsKept + 2 {
		state.Runs.Put(d, run(fmt.Sprint("new", i), "", now.Add(-time.Duration(i)*time.Millisecond)))
	}
	if Tidy(d, now); len(state.Runs.Names(d)) != runsKept+2 {
		t.Errorf("within their minute, kept %v", state.Runs.Names(d))
	}
	if Tidy(d, now.Add(2*time.Minute)); len(state.Runs.Names(d)) != runsKept || state.Runs.Get(d, "new0") == nil {
		t.Errorf("after it, kept %v", state.Runs.Names(d))
	}
}

func run(name, digest string, completed time.Time) *v1.ConfigRun {
	r := &v1.ConfigRun{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ConfigRunSpec{Bundle: &v1.BundleSpec{Digest: digest}}}
	if !completed.IsZero() {
		r.Status.CompletedAt = new(metav1.NewTime(completed))
	}
	return r
}

func TestABundleStaysWhileAnythingNeedsIt(t *testing.T) {
	now, d := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), state.NewStore().Draft()
	for _, digest := range []string{"bundle", "ended", "history", "machine", "open", "unused"} {
		state.Blobs.Put(d, &state.Blob{Key: state.Key{Name: digest}, UploadedAt: now.Add(-plan.BlobGrace)})
	}
	state.Blobs.Put(d, &state.Blob{Key: state.Key{Name: "young"}, UploadedAt: now})
	using := func(digest string) v1.TemplateSpec {
		return v1.TemplateSpec{Config: &v1.Config{Resolved: &v1.BundleSpec{Digest: digest}}}
	}
	state.Bundles.Put(d, &v1.ConfigBundle{ObjectMeta: metav1.ObjectMeta{Name: "site"}, Spec: v1.BundleSpec{Digest: "bundle"}})
	state.Runs.Put(d, run("a", "open", time.Time{}))
	state.Runs.Put(d, run("b", "open", now))
	state.Runs.Put(d, run("c", "ended", now))
	state.Histories.Put(d, &state.History{Key: state.Key{Name: "h"}, Revisions: []state.Revision{{}, {Template: v1.Template{Spec: using("history")}}}})
	state.Machines.Put(d, &v1.Machine{
		ObjectMeta: metav1.ObjectMeta{Name: "m", UID: "m", Labels: map[string]string{v1.LabelSet: "web"}}, Spec: v1.MachineSpec{TemplateSpec: using("machine")},
	})
	Tidy(d, now)
	if got := fmt.Sprint(state.Blobs.Names(d)); got != "[bundle history machine open young]" {
		t.Errorf("kept %s", got)
	}
}

func TestAFormerJoinLastsUntilItsMachineEnrolsOrGoes(t *testing.T) {
	d := state.NewStore().Draft()
	state.Clusters.Put(d, &state.Cluster{ID: "c", Level: 2})
	state.Machines.Put(d, &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "booting"}})
	state.Machines.Put(d, &v1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "b", UID: "enrolled"}, Status: v1.MachineStatus{Agent: &v1.AgentStatus{}}})
	for _, uid := range []string{"booting", "enrolled", "gone"} {
		state.FormerJoins.Put(d, &state.FormerJoin{Key: state.Key{Name: uid}})
	}
	if Tidy(d, time.Time{}); fmt.Sprint(state.FormerJoins.Names(d)) != "[booting]" {
		t.Errorf("kept %v", state.FormerJoins.Names(d))
	}
}
