package daemon

import (
	"os"
	"testing"

	"github.com/skein-fleet/skein/pkg/agentproto"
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
