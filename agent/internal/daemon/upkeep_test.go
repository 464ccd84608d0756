package daemon

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
)

func TestAnUpgradeWaitsForTheOneThatIsBeingFetched(t *testing.T) {
	programs := t.TempDir()
	script := "#!/bin/sh\necho start >>log; " + until("go") + "echo end >>log\n"
	must(t, os.WriteFile(filepath.Join(programs, "systemctl"), []byte(script), 0o755))
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))
	r := newLoneRig(t)
	r.Order(func(o *orders) { o.Upgrade = &agentproto.Upgrading{ID: "first"} })
	r.run()
	r.awaitFile("log", "start")
	r.Order(func(o *orders) { o.Upgrade = &agentproto.Upgrading{ID: "second"} })
	r.AwaitBeats(3)
	r.touch("go")
	r.AwaitReport("the second's end", func(got report) bool { return got.Upkeep != nil && got.Upkeep.Upgraded == "second" })
	r.wantFile("log", "start\nend\nstart\nend\n")
}
