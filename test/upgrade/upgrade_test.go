package upgrade

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// keepWriting writes until the function that it returns is called, and fails the test if one write does.
func (c *cluster) keepWriting() (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for n := 0; ctx.Err() == nil; n++ {
			patch := map[string]v1.TemplateMeta{"metadata": {Annotations: map[string]string{"write": fmt.Sprint(n)}}}
			if _, err := client.For[*v1.Secret](c.Client).Patch(ctx, "database", patch); err != nil && ctx.Err() == nil {
				c.t.Errorf("write %d failed: %v", n, err)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}()
	stop = func() { cancel(); <-done }
	c.t.Cleanup(stop)
	return stop
}

func (c *cluster) stillHas(before []string) {
	c.t.Helper()
	now := c.revisions()
	for _, machine := range before {
		if !slices.Contains(now, machine) {
			c.t.Errorf("%s has changed; the machines are now %q", machine, now)
		}
	}
}

func TestServersGoUpOneAtATimeUnderARunningFleet(t *testing.T) {
	c := start(t, 3)
	one, two, three := c.Servers()[0], c.Servers()[1], c.Servers()[2]
	c.Apply(c.web(2), "--wait")
	before, noRuns, stop := c.revisions(), c.forbidConfigRuns(), c.keepWriting()

	c.use(c.this, rig.CLI)
	c.refusesNovelties("ctl-1, ctl-2 and ctl-3")
	if misplaced := c.TryApply(template("headers: {}")); says(misplaced, 1, "unknown field") != nil {
		t.Errorf("a field that the servers know, in the wrong place, got %v", misplaced)
	}
	c.Must(says(c.TryApply(c.web(2), "--wait"), 0, "configbundle/site unchanged", "machinedeployment/web unchanged"))

	// A new leader makes a machine with a new agent, and old servers must read all that it writes.
	c.install(c.this, one)
	c.lead(one)
	c.refusesNovelties("ctl-2 and ctl-3")
	c.MustSkein("exec", "deployment/web", "--", "echo", "in-between")
	c.use(c.this, rig.AgentBin)
	c.grow(3)
	c.Must(says(c.TryApply(c.web(3), "--wait"), 0, "configbundle/site unchanged", "machinedeployment/web unchanged"))

	c.install(c.this, two)
	c.lead(three)
	c.refusesNovelties("ctl-3")
	c.use(c.previous, rig.AgentBin)
	c.grow(4)

	// The way back is open, even for a server that has led.
	c.install(c.previous, one)
	c.lead(one)
	c.install(c.this, three)
	c.lead(three)
	c.refusesNovelties("ctl-1")

	c.install(c.this, one)
	c.awaitLevel(level.Newest)
	stop()
	c.Must(says(c.Skein("cluster", "status", "-o", "json"), 0, fmt.Sprint(`"level": `, level.Newest)))
	c.Must(says(c.Skein("events"), 0, "LevelRaised", "ran exec on 2 machines"))
	c.Must(says(c.Skein("audit"), 0, "created machinedeployment/web", `ran exec ["echo" "in-between"] on 2 machines`))
	c.Apply(c.web(4), "--wait") // The previous release did not store the word Rewrite, so this one apply does.
	c.Must(says(c.TryApply(c.web(4), "--wait"), 0, "configbundle/site unchanged", "machinedeployment/web unchanged"))

	c.installAgents(c.this)
	c.use(c.previous, rig.CLI)
	c.Must(says(c.TryApply(c.web(4), "--wait"), 0, "configbundle/site unchanged", "machinedeployment/web unchanged"))
	c.grow(5)
	for _, args := range [][]string{{"status"}, {"describe", "deployment/web"}, {"dry-run", "deployment/web"}, {"cluster", "status"}} {
		c.MustSkein(args...)
	}
	c.stillHas(before)
	c.Must(errors.Join(c.LedgerIs(5, 0)(), noRuns()))
	c.use(c.this, rig.CLI)
	c.acceptsNovelties()

	c.use(c.previous, rig.Controld)
	late, err := c.NewServer()
	c.Must(err)
	c.Must(says(c.controld(late, "join", "--token-file", c.WriteFile("token", c.MustSkein("cluster", "token"))), 1, "upgrade it, and join with the same token"))
	c.StopServers(two)
	c.Must(says(c.controld(two, "run"), 1, fmt.Sprint("has format ", level.Newest), "upgrade it"))
	c.install(c.this, two)
}

func TestThePreviousReleasesFolderAndBackupOpenWhole(t *testing.T) {
	c := start(t, 1)
	s := c.Servers()[0]
	c.Apply(c.web(1), "--wait")
	before, noRuns := c.revisions(), c.forbidConfigRuns()
	c.MustSkein("cluster", "snapshot", "backup.snap")
	key, err := os.ReadFile(filepath.Join(s.DataDir, "cluster.key"))
	c.Must(err)
	c.StopServers(s)
	folder := filepath.Join(c.WorkDir, "folder")
	c.Must(errors.Join(os.Rename(s.DataDir, folder), os.CopyFS(s.DataDir, os.DirFS(folder))))

	c.use(c.this, rig.Controld, rig.CLI, rig.AgentBin)
	c.StartServers(s)
	c.awaitLevel(level.Newest)
	c.installAgents(c.this)
	c.Apply(c.web(1), "--wait")
	c.grow(2)
	c.stillHas(before)
	c.Must(noRuns())

	// The second machine is newer than the backup, so it becomes a stray.
	c.Must(s.Wipe())
	c.Must(says(c.controld(s, "restore", "--snapshot", "backup.snap", "--key-file", c.WriteFile("key", string(key))), 0, "Restored 1 machine"))
	c.Client.Close()
	c.Client, err = client.Load(c.AdminConfig)
	c.Must(err)
	c.StartServers(s)
	c.awaitLevel(level.Newest)
	c.MustSkein("cluster", "strays", "--delete", fmt.Sprint(c.Agents()[1].Instance.ID))
	c.MustSkein("cluster", "resume")
	c.grow(2)
	c.stillHas(before)
	c.Must(c.LedgerIs(3, 1)())
}

func TestAnOldAgentPackageIsServedUntilItsMachineEnrols(t *testing.T) {
	c := start(t, 1)
	s, installed := c.Servers()[0], filepath.Join(c.Dir, "agent-packages", "skein-agent_amd64.deb")
	// Like first boot, this trusts the hash and not the certificate.
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	served := func(content string) bool {
		resp, err := web.Get(fmt.Sprintf("https://%s:%d/v1/packages/%x", s.Host, s.Ports.Agent, sha256.Sum256([]byte(content))))
		c.Must(err)
		defer resp.Body.Close()
		got, err := io.ReadAll(resp.Body)
		return err == nil && string(got) == content
	}
	c.Must(os.WriteFile(installed, []byte("old"), 0o600))
	c.install(c.this, s)
	c.BootOnly(func(linodesim.Instance) bool { return false })
	c.Apply(c.web(1))
	harness.Eventually(t, c.LedgerIs(1, 0))

	c.Must(os.WriteFile(installed, []byte("new"), 0o600))
	c.install(c.this, s)
	harness.Consistently(t, 3*time.Second, func() error {
		if !served("old") || !served("new") {
			return errors.New("both packages must be served")
		}
		return nil
	})
	c.Must(c.Agents()[0].Start())
	harness.Eventually(t, func() error {
		if served("old") || !served("new") {
			return errors.New("only the new package must be left")
		}
		return nil
	})
}
