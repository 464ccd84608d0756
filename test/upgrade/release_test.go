package upgrade

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
	"github.com/skein-fleet/skein/test/internal/fixture"
)

const (
	previousCommit  = "2de752d"
	previousVersion = "0.0.0-previous"
)

func TestMain(m *testing.M) { harness.Main(m) }

var errNoHistory = errors.New("this clone lacks the commit of an earlier release; run git fetch --unshallow")

var buildPrevious = sync.OnceValues(func() (string, error) {
	return build(previousCommit, previousVersion, "./controld/cmd/skein-controld", "./agent/cmd/skein-agent", "./cli/cmd/skein")
})

// built skips the test in a clone without history.
func built(t *testing.T, build func() (string, error)) release {
	folder, err := build()
	if errors.Is(err, errNoHistory) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return release(folder)
}

// build keeps its result in the user's cache, since the commit never changes.
func build(commit, version string, programs ...string) (string, error) {
	if exec.Command("git", "cat-file", "-e", commit+"^{commit}").Run() != nil {
		return "", errNoHistory
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	built := filepath.Join(cache, "skein", "release-"+commit)
	if _, err := os.Stat(built); err == nil {
		return built, nil
	}
	cmd := exec.Command("sh", "-ec", `
		mkdir -p "${2%/*}"; work=$(mktemp -d "$2.XXXXXX"); trap 'rm -rf "$work"' EXIT
		git -C ../.. archive "$1" | tar -x -C "$work"
		cd "$work"
		CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X $(go list -m)/pkg/version.version=$3" -o bin/ $4
		mv -T bin "$2" || [ -d "$2" ]`, "sh", commit, built, version, strings.Join(programs, " "))
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", commit, err, out)
	}
	return built, nil
}

// release is a folder of programs.
type release string

// cluster starts its programs through links, which use points at either release.
type cluster struct {
	*harness.Cluster
	t              *testing.T
	links          string
	previous, this release
}

// start runs the previous release of every program.
func start(t *testing.T, servers int) *cluster {
	t.Parallel()
	c := &cluster{t: t, links: t.TempDir(), previous: built(t, buildPrevious), this: release(harness.BinDir(t))}
	c.use(c.previous, rig.Controld, rig.AgentBin, rig.CLI)
	c.Cluster = harness.Start(t, harness.Options{Servers: servers, BinDir: c.links, Heartbeat: 2 * time.Second})
	return c
}

// use chooses the release of the programs that start from now on.
func (c *cluster) use(r release, programs ...string) {
	for _, name := range programs {
		link := filepath.Join(c.links, name)
		if err := errors.Join(os.Symlink(filepath.Join(string(r), name), link+".new"), os.Rename(link+".new", link)); err != nil {
			c.t.Fatal(err)
		}
	}
}

// install restarts a server as a release.
func (c *cluster) install(r release, s *rig.Server) {
	c.t.Helper()
	c.StopServers(s)
	c.use(r, rig.Controld)
	c.StartServers(s)
}

func (c *cluster) lead(s *rig.Server) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if c.Leader() == s {
			return nil
		}
		return fmt.Errorf("%s does not lead: %v", s.Name, c.Skein("cluster", "transfer-leader", s.Name))
	})
}

func (c *cluster) status() v1.ClusterStatus {
	c.t.Helper()
	status, err := c.Client.Cluster(c.Context())
	c.Must(err)
	return status
}

func (c *cluster) awaitLevel(want int) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		if got := c.status().Level; got != want {
			return fmt.Errorf("the level is %d, want %d", got, want)
		}
		return nil
	})
}

func (c *cluster) controld(s *rig.Server, args ...string) harness.Result {
	c.t.Helper()
	return c.Run(fixture.Controld(c.Cluster, s, args...))
}

// says ignores how the output is wrapped.
func says(r harness.Result, code int, want ...string) error {
	if r.Code != code {
		return fmt.Errorf("want exit %d, got %v", code, r)
	}
	return fixture.Mentions(r.Stdout+r.Stderr, want...)
}

const password = fixture.Password

// web is a deployment of the previous release's, with a bundle, and a Secret's file for each way to write onChange.
func (c *cluster) web(replicas int) string {
	return fixture.Site(c.Cluster) + fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: %d
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}
      readiness: [{name: up, exec: ["true"]}]
      config:
        bundle: site
        secrets:
          - {name: database, key: password, path: password}
          - {name: database, key: password, path: rewritten, onChange: Rewrite}
          - {name: database, key: password, path: rolled, onChange: Roll}
`, replicas)
}

// revisions names each machine with all that would replace or move it.
func (c *cluster) revisions() (list []string) {
	for _, m := range c.Machines(v1.LabelDeployment + "=web") {
		list = append(list, fmt.Sprint(m.Name, m.Status.Instance.ID, m.Status.Revision))
	}
	return list
}

// grow adds a machine, which proves that the Secret and the bundle are whole.
func (c *cluster) grow(replicas int) {
	c.t.Helper()
	c.MustSkein("scale", "deployment/web", "--replicas", fmt.Sprint(replicas))
	c.MustSkein("rollout", "status", "deployment/web")
	agents := c.Agents()
	got, err := os.ReadFile(filepath.Join(agents[len(agents)-1].StateDir, "password"))
	if string(got) != password {
		c.t.Fatalf("the last of %d machines has the password %q (%v)", len(agents), got, err)
	}
}

// forbidConfigRuns returns a check that none of the present machines has applied its bundle since.
func (c *cluster) forbidConfigRuns() func() error {
	agents := c.Agents()
	for _, a := range agents {
		c.Must(os.Remove(filepath.Join(a.StateDir, "applied")))
	}
	return func() error {
		for _, a := range agents {
			if _, err := os.Stat(filepath.Join(a.StateDir, "applied")); err == nil {
				return fmt.Errorf("%s ran its configuration again", a.Instance.Label)
			}
		}
		return nil
	}
}

// installAgents restarts every agent as a release, and waits until each runs a command.
func (c *cluster) installAgents(r release) {
	c.t.Helper()
	c.use(r, rig.AgentBin)
	for _, a := range c.Agents() {
		c.Must(errors.Join(a.Stop(), a.Start()))
	}
	harness.Eventually(c.t, func() error { return says(c.Skein("exec", "deployment/web", "--", "true"), 0) })
}
