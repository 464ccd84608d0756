package control

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// alone runs a command line with a copy of a config, as a pipeline does: no list of servers is beside it or in a cache.
func (c cluster) alone(config []byte, line string) harness.Result {
	c.t.Helper()
	dir := c.t.TempDir()
	c.Must(os.WriteFile(filepath.Join(dir, "config"), config, 0o400))
	return c.Run(harness.Invocation{Args: strings.Fields(line), Env: []string{"SKEIN_CONFIG=" + filepath.Join(dir, "config"), "XDG_CACHE_HOME=" + dir}})
}

func TestEveryConfigOutlivesTheServerThatItNames(t *testing.T) {
	c := start(t, harness.Options{})
	edited := c.addUser("early", v1.RoleViewer)
	c.WriteFile("early.config", "# for the wiki\n"+string(c.read(edited)))
	for range 2 {
		_, err := c.AddServer(c.Context())
		c.Must(err)
	}
	c.Must(c.WaitHealthy(c.Context()))

	before := string(c.read(edited))
	c.expect(c.as(edited, "whoami"), 0)
	c.Must(equal("an edited config", string(c.read(edited)), before))
	c.expect(c.as(edited, "user refresh"), 0)
	c.Must(mentions(string(c.read(edited)), "# for the wiki"))
	configs := map[string][]byte{"admin": c.read(c.AdminConfig), "early": c.read(edited), "ci": c.read(c.addUser("ci", v1.RoleViewer))}
	c.addUser("renewed", v1.RoleViewer)
	configs["renewed"] = []byte(c.skein("user renew renewed"))

	first := c.Servers()[0]
	first.Kill()
	c.Leader()
	for user, config := range configs {
		c.Must(mentions(string(config), "server: https://"+first.APIAddress()))
		c.expect(c.alone(config, "whoami"), 0, user)
	}

	// A server that is only down keeps its place. One that has left gives it up, for kubectl's sake.
	c.expect(c.as(edited, "user refresh"), 0)
	c.Must(mentions(string(c.read(edited)), "server: https://"+first.APIAddress()))
	c.skein("cluster remove " + first.Name)
	c.expect(c.as(edited, "user refresh"), 0)
	c.Must(equal("the config names the former server", strings.Contains(string(c.read(edited)), first.APIAddress()), false))
	c.expect(c.alone(c.read(edited), "whoami"), 0, "early")
}

func TestAClientThatOutlastsARotationKeepsTheSavedServers(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	// This config is never given the other servers, so it relies on the list beside it.
	config, err := client.LoadConfig(c.addUser("ann", v1.RoleViewer))
	c.Must(err)
	config.OtherServers = nil
	path := c.WriteFile("ann.config", "# edited\n"+string(config.Marshal()))
	dashboard, err := client.Load(path)
	c.Must(err)
	defer dashboard.Close()
	ask := func() error { _, err := dashboard.WhoAmI(c.Context()); return err }
	c.Must(ask())

	c.skein("cluster rotate-ca --wait")
	config.CA = []byte(c.skein("cluster ca"))
	c.WriteFile("ann.config", "# edited\n"+string(config.Marshal()))
	c.expect(c.as(path, "whoami"), 0)
	c.Server("ctl-1").Kill()
	c.eventually(ask)
	c.expect(c.as(path, "whoami"), 0, "ann")
}

func TestTwoHostsNamedLocalhostAreBothServers(t *testing.T) {
	// Each command runs with a host name and a /var/lib of its own.
	onNewHost := func(args ...string) ([]byte, error) {
		const prepare = `hostname localhost && mount -t tmpfs none /var/lib && exec "$@"`
		return exec.CommandContext(t.Context(), "unshare", append([]string{"--map-root-user", "--uts", "--mount", "sh", "-c", prepare, "sh"}, args...)...).CombinedOutput()
	}
	if out, err := onNewHost("sh", "-c", "! id skein"); err != nil {
		t.Skipf("it needs user namespaces, on a host without Skein's package: %v %s", err, out)
	}
	c := start(t, harness.Options{})
	for _, address := range []string{c.address(8), c.address(9)} {
		out, err := onNewHost(filepath.Join(harness.BinDir(t), rig.Controld), "join", "--token-file", c.WriteFile("token", c.skein("cluster token")), "--advertise", address,
			"--linode-token-file", c.TokenFile, "--linode-url", c.LinodeURL, "--config", filepath.Join(t.TempDir(), "controld.yaml"))
		name := "server-" + strings.ReplaceAll(address, ".", "-")
		c.Must(errors.Join(err, mentions(string(out), "Joined as "+name)))
		c.shows("cluster status", name)
	}
}
