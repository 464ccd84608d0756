package daemon

import (
	"log/slog"
	"testing"

	"github.com/skein-fleet/skein/agent/internal/secret"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
)

func TestAnIdentityWorksOnlyOnItsOwnInstance(t *testing.T) {
	type ids = map[string]string
	dir := t.TempDir()
	for _, boot := range []struct {
		name, become string
		here         ids
		refused      bool
	}{
		{"the first boot", "uid-1", ids{"serial": "1"}, false},
		{"a source that was silent", "", ids{"serial": "1", "cloud-init": "1"}, false},
		{"no source answers", "", nil, false},
		{"a copy", "", ids{"cloud-init": "2"}, true},
		{"the copy again, without metadata", "", ids{"serial": "2"}, true},
		{"the copy with a join file of its own", "uid-2", ids{"serial": "2"}, false},
	} {
		store, err := state.Open(dir)
		if err == nil && boot.become != "" {
			err = store.Become(boot.become)
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := bindToInstance(store, boot.here, slog.New(slog.DiscardHandler)); (err != nil) != boot.refused {
			t.Errorf("%s: got %v", boot.name, err)
		}
		_ = store.Close()
	}
}

func TestOnlyACopyTakesOverWhatItsSourcePlaced(t *testing.T) {
	for instance, want := range map[string]int{"1": 0, "2": 1} {
		store, err := state.Open(t.TempDir())
		must(t, err)
		defer store.Close()
		must(t, store.Update(func(s *state.State) {
			s.Identity.Instance = map[string]string{"serial": "1"}
			s.Placed.Secrets = []secret.Place{{Path: "/key", Real: "/key"}}
			s.Work.Orders = &orders{Keys: &agentproto.Keys{Declared: []string{"ssh-rsa AAAA"}}}
		}))
		must(t, become(store, "uid-2", map[string]string{"serial": instance}))
		if got := store.Get().Placed; len(got.Secrets) != want || len(got.Keys) != want {
			t.Errorf("instance %s of the disk of 1 will remove %+v", instance, got)
		}
	}
}
