package daemon

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func TestListsOnlyEverGiveWayToNewerOnes(t *testing.T) {
	r := newRig(t)
	r.Order(func(o *orders) {
		o.Discovery = []host.Discovery{{Fleet: "db", Path: "peers", Template: "{{(index . 0).name}};", OnChange: shell("test ! -e broken && cat peers >>reloads")}}
	})
	list := func(index uint64, name string) {
		r.List(agentproto.Members{Epoch: 1, Index: index, Fleet: "db", List: []host.Member{{Name: name}}})
	}
	says := func(text string) {
		r.AwaitReport(text, func(got report) bool { return got.Discovery != nil && strings.Contains(got.Discovery.Message, text) })
	}
	r.run()
	r.AwaitReport("no file yet", func(got report) bool { return strings.Contains(got.NotReady, "discovery") })

	// A burst is one reload, and a lagging server's list is ignored.
	for i := range uint64(20) {
		list(10+i, fmt.Sprint("m", i))
	}
	list(5, "old")
	r.awaitFile("reloads", "m19;")
	r.awaitReady()

	r.List(agentproto.Members{Epoch: 1, Index: 40, Fleet: "db"})
	says("out of range")
	r.List(agentproto.Members{Epoch: 1, Index: 41, Fleet: "db", Absent: "it is gone"})
	says("it is gone")
	r.wantFile("peers", "m19;")

	// A reload that is owed outlives the agent.
	r.touch("broken")
	list(50, "new")
	says("onChange")
	r.stop()
	must(t, os.Remove(r.path("broken")))
	r.restart()
	r.awaitFile("reloads", "m19;new;")
}

func TestFailingOnChangesEachBackOffAndHoldUpNoOther(t *testing.T) {
	r := newRig(t)
	r.Order(func(o *orders) {
		for _, script := range []string{"echo >>tries; exit 1", "echo >>tries; exit 2", "echo done >>sound"} {
			o.Discovery = append(o.Discovery, host.Discovery{Fleet: "db", Path: fmt.Sprint("peers", len(o.Discovery)), Template: "{{len .}}", OnChange: shell(script)})
		}
	})
	r.run()
	r.AwaitReport("no file yet", func(got report) bool { return strings.Contains(got.NotReady, "discovery") })
	r.List(agentproto.Members{Epoch: 1, Index: 1, Fleet: "db"})
	r.awaitFile("tries", "\n\n")
	r.AwaitBeats(10)
	// Waits that double from a quarter of a heartbeat leave room for seven tries of each.
	if tries := len(r.read("tries")); tries > 20 {
		t.Fatalf("%d tries in ten heartbeats", tries)
	}
	r.awaitFile("sound", "done")
	r.AwaitReport("the first failure", func(got report) bool { return strings.Contains(got.Discovery.Message, "exit status 1") })
}
