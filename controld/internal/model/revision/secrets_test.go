package revision

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var fileA, fileB = v1.SecretFile{Name: "db", Key: "k", Path: "a"}, v1.SecretFile{Name: "db", Key: "k", Path: "b"}

func using(files ...v1.SecretFile) *state.History {
	return &state.History{Revisions: []state.Revision{{Template: v1.Template{Spec: v1.TemplateSpec{
		Config: &v1.Config{Secrets: files}, ProviderSpec: v1.ProviderSpec{Value: &v1.Linode{}},
	}}}}}
}

func TestAFormerSecretIsHeldOnlyWhileAMachineHasIt(t *testing.T) {
	h := using(fileA, fileB)
	h.Converge, h.Converged = 20, 20
	h.FormerSecrets = []state.FormerSecret{
		{Secret: "db", Key: "k", Path: "a", Until: 10}, {Secret: "db", Key: "k", Path: "a", Until: 20}, {Secret: "db", Key: "k", Path: "b", Until: 20},
		{Secret: "db", Key: "k", Path: "dropped", Until: pinned},
	}
	for count, want := range map[int64]string{9: "a10 b20 ", 10: "a20 b20 ", 20: ""} {
		m, got := &v1.Machine{}, ""
		m.Status.Revision.Converge = count
		for _, f := range StillHeld(h, []*v1.Machine{m}) {
			got += fmt.Sprint(f.Path, f.Until, " ")
		}
		if got != want {
			t.Errorf("at %d: got %q, want %q", count, got, want)
		}
	}
}

func change(from, to string) []NewValue {
	return []NewValue{{File: fileA, From: []byte(from), To: []byte(to)}}
}

func TestAReturnToTheRolledOutValueMovesOnlyTheMachinesThatLeftIt(t *testing.T) {
	h := using(fileA)
	Roll(h, change("good", "typo"), 10)
	if !RunsAgain(h, 0) || RunsAgain(h, 10) || h.Converged != 0 {
		t.Fatalf("after the change: %+v", h)
	}
	Roll(h, change("typo", "good"), 20)
	if RunsAgain(h, 0) || !RunsAgain(h, 10) || h.Converged != 20 {
		t.Fatalf("after the return: %+v", h)
	}
	Roll(h, change("good", "next"), 30)
	if !RunsAgain(h, 0) || !RunsAgain(h, 20) || h.Converged != 20 {
		t.Fatalf("after the next change: %+v", h)
	}
}

func TestAReturnKeepsAnOrderToConverge(t *testing.T) {
	h := using(fileA)
	h.Converge = 5
	Roll(h, change("good", "typo"), 10)
	Roll(h, change("typo", "good"), 20)
	if !RunsAgain(h, 0) || RunsAgain(h, 5) || h.Converged != 0 {
		t.Errorf("got %+v", h)
	}
}

func TestARollbackPinsTheValueAndLeavesTheSecret(t *testing.T) {
	d, h := state.NewStore().Draft(), using(fileA)
	secret := &v1.Secret{TypeMeta: v1.TypeOf(v1.KindSecret), ObjectMeta: metav1.ObjectMeta{Name: "db"}, Data: map[string][]byte{"k": []byte("typo")}}
	state.Secrets.Put(d, secret)
	Roll(h, change("good", "typo"), 10)
	if names := RollBackSecrets(d, h, 20); fmt.Sprint(names) != "[secret/db]" {
		t.Errorf("it names %v", names)
	}
	for count, want := range map[int64]string{0: "good", 10: "typo", 20: "good", 99: "good"} {
		if got := ValueAt(h, secret, fileA, count); string(got) != want {
			t.Errorf("at %d: got %s, want %s", count, got, want)
		}
	}
	if names := RollBackSecrets(d, h, 30); names != nil {
		t.Errorf("it rolls %v back twice", names)
	}
}

func TestSpellingOutRewriteChangesNoHash(t *testing.T) {
	spelt := fileA
	spelt.OnChange = v1.OnChangeRewrite
	if a, b := identity(using(fileA).Current()), identity(using(spelt).Current()); a != b {
		t.Errorf("got %s and %s", a, b)
	}
}
