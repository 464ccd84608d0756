package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func TestARolledSecretChangesOnlyWithItsApply(t *testing.T) {
	r := newRig(t)
	code := r.code("", "cat key >>seen")
	order := func(id, value string, hold bool) {
		r.Order(func(o *orders) {
			o.Revision, o.Config = id, &agentproto.Config{ID: id, Code: code, Hold: hold}
			o.Secrets = []agentproto.SecretFile{{Path: "key", Data: []byte(value), Roll: true}, {Path: "plain", Data: []byte(value)}}
		})
	}
	order("c.0", "old;", false)
	r.run()
	r.awaitApply("c.0", host.OutcomeClean)
	r.restart()
	r.AwaitBeats(2)
	r.wantFile("key", "old;")

	// Its turn has come, and it must drain first.
	order("c.1", "new;", true)
	r.awaitFile("plain", "new;")
	r.restart()
	r.AwaitBeats(2)
	r.wantFile("key", "old;")

	order("c.1", "new;", false)
	r.awaitApply("c.1", host.OutcomeClean)
	r.wantFile("seen", "old;new;")

	// A server that lags still holds the value before, and a reboot may empty /run.
	r.stop()
	current := r.Get().Orders
	order("c.0", "old;", false)
	r.Set(func(s *shared) { s.Orders.Index = 1 })
	r.restart()
	r.AwaitBeats(2)
	r.wantFile("key", "new;")
	must(t, os.Remove(r.path("key")))
	r.Set(func(s *shared) { s.Orders = current })
	r.awaitFile("key", "new;")
	r.wantFile("seen", "old;new;")
}

func TestARestartedAgentShowsNoSecret(t *testing.T) {
	for name, listed := range map[string]bool{"with a list of files": true, "after a release that kept none": false} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			code := r.code("", "")
			r.configure("c.0", code)
			r.Order(func(o *orders) {
				o.Secrets = []agentproto.SecretFile{{Path: "key", Data: []byte("hunter2-old"), Roll: true}}
				o.Readiness = []host.Check{{Name: "loud", Period: quick, Exec: shell("echo it is $(cat key); exit 1")}}
			})
			r.run()
			r.awaitApply("c.0", host.OutcomeClean)
			r.stop()
			if !listed {
				store, err := state.Open(r.options.StateDir)
				must(t, err)
				must(t, errors.Join(store.Update(func(s *state.State) { s.Placed = state.Placed{} }), store.Close()))
			}

			// The next orders will not have the value that is on disk.
			r.Order(func(o *orders) {
				o.Config = &agentproto.Config{ID: "c.1", Code: code, Hold: true}
				if o.Secrets = nil; !listed {
					o.Secrets = []agentproto.SecretFile{{Path: "key", Data: []byte("hunter2-new"), Roll: true}}
				}
			})
			next := r.Get().Orders
			r.Set(func(s *shared) { s.Orders = nil })
			journal, err := os.Create(r.path("journal"))
			must(t, err)
			defer journal.Close()
			r.options.Log = slog.New(slog.NewTextHandler(journal, nil))
			says := func(what string) {
				t.Helper()
				r.AwaitReport(what, func(got report) bool { return strings.Contains(got.NotReady, what) })
			}
			r.restart()
			says("exit status 1: (output is hidden")
			r.Set(func(s *shared) { s.Orders = next })
			says("exit status 1: it is [secret];")
			if all := fmt.Sprint(r.Get().Reports, r.Ask(""), r.read("journal")); strings.Contains(all, "hunter2") {
				t.Errorf("the Secret is in %s", all)
			}
		})
	}
}
