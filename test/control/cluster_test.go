package control

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
	"github.com/skein-fleet/skein/test/internal/fixture"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "7"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// cluster adds the vocabulary of these tests to the harness.
type cluster struct {
	*harness.Cluster
	t *testing.T
}

// start begins a parallel test.
func start(t *testing.T, opts harness.Options) cluster {
	t.Helper()
	t.Parallel()
	opts.Heartbeat = cmp.Or(opts.Heartbeat, time.Second)
	return cluster{harness.Start(t, opts), t}
}

const (
	password = fixture.Password
	userData = "private-boot-script"
)

// web is a deployment that uses a Secret, user data and a bundle.
func (c cluster) web(replicas int) string {
	return fixture.Site(c.Cluster) + fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: %d
  template:
    spec:
      providerSpec:
        value: {region: us-ord, type: g6-nanode-1, image: linode/debian12, userData: "#!/bin/sh\necho %s"}
      config:
        bundle: site
        secrets: [{name: database, key: password, path: %s/password}]
`, replicas, userData, c.Dir)
}

// settle applies web, waits until it is ready, and returns its machines, oldest first.
func (c cluster) settle(replicas int) []*v1.Machine {
	c.t.Helper()
	c.Apply(c.web(replicas), "--wait")
	machines := c.Machines("")
	slices.SortFunc(machines, func(a, b *v1.Machine) int { return cmp.Compare(a.Status.Instance.ID, b.Status.Instance.ID) })
	return machines
}

func secret(name string, size int) *v1.Secret {
	return &v1.Secret{TypeMeta: v1.TypeOf(v1.KindSecret), ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"value": make([]byte, size)}}
}

// write makes one log entry.
func (c cluster) write(name string, size int) {
	c.t.Helper()
	c.eventually(func() error { // A busy computer can bring an election, and a write in doubt.
		_, err := client.For[*v1.Secret](c.Client).Create(c.Context(), secret(name, size))
		if err != nil && strings.Contains(err.Error(), "already exists") {
			return nil
		}
		return err
	})
}

// skein runs a command line that must succeed and print each of want.
func (c cluster) skein(line string, want ...string) string {
	c.t.Helper()
	return c.expect(c.Skein(strings.Fields(line)...), 0, want...)
}

// refused runs a command line that must exit 1 and print each of want.
func (c cluster) refused(line string, want ...string) {
	c.t.Helper()
	c.expect(c.Skein(strings.Fields(line)...), 1, want...)
}

// as runs a command line with another config file.
func (c cluster) as(config, line string) harness.Result {
	c.t.Helper()
	return c.Run(harness.Invocation{Args: strings.Fields(line), Env: []string{"SKEIN_CONFIG=" + config}})
}

// controld runs skein-controld to its end with a server's config.
func (c cluster) controld(s *rig.Server, args ...string) harness.Result {
	c.t.Helper()
	return c.Run(fixture.Controld(c.Cluster, s, args...))
}

func (c cluster) expect(r harness.Result, code int, want ...string) string {
	c.t.Helper()
	if err := mentions(r.Stdout+r.Stderr, want...); r.Code != code || err != nil {
		c.t.Fatalf("want exit %d and %q, got %.3000v", code, want, r)
	}
	return r.Stdout
}

var mentions = fixture.Mentions

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

func (c cluster) eventually(check func() error) {
	c.t.Helper()
	harness.Eventually(c.t, check)
}

// shows repeats a command line until it prints each of want.
func (c cluster) shows(line string, want ...string) {
	c.t.Helper()
	c.eventually(func() error {
		out, _ := c.Command(c.Context(), rig.CLI, strings.Fields(line)...).CombinedOutput()
		return mentions(string(out), want...)
	})
}

func (c cluster) read(path string) []byte {
	c.t.Helper()
	data, err := os.ReadFile(path)
	c.Must(err)
	return data
}

// logs joins what every server has logged.
func (c cluster) logs() string {
	var all []byte
	for _, s := range c.Servers() {
		data, _ := os.ReadFile(s.Log) // One that never ran has none.
		all = append(all, data...)
	}
	return string(all)
}

func (c cluster) awaitExit(s *rig.Server, want ...string) {
	c.t.Helper()
	c.eventually(func() error { return equal(s.Name+" runs", s.Running(), false) })
	c.Must(mentions(rig.Tail(s.Log, 1), want...))
}

// addUser returns the path of the new user's config.
func (c cluster) addUser(name string, role v1.Role, flags ...string) string {
	c.t.Helper()
	return c.WriteFile(name+".config", c.MustSkein(append([]string{"user", "add", name, "--role", string(role)}, flags...)...))
}

// reload takes up an admin config that was written anew.
func (c cluster) reload() {
	c.t.Helper()
	c.Client.Close()
	var err error
	c.Client, err = client.Load(c.AdminConfig)
	c.Must(err)
}

func (c cluster) status() v1.ClusterStatus {
	c.t.Helper()
	status, err := c.Client.Cluster(c.Context())
	c.Must(err)
	return status
}

// awaitAgents waits until so many agents have a link.
func (c cluster) awaitAgents(want int) {
	c.t.Helper()
	c.eventually(func() error {
		status, err := c.Client.Cluster(c.Context())
		linked := 0
		for _, s := range status.Servers {
			linked += s.Agents
		}
		return cmp.Or(err, equal("linked agents", linked, want))
	})
}

// move gives a stopped server another address in the cluster's range.
func (c cluster) move(s *rig.Server, number int) {
	c.t.Helper()
	s.Host = c.address(number)
	c.Must(s.WriteConfig())
}

func (c cluster) address(number int) string {
	host := c.Servers()[0].Host
	return fmt.Sprint(host[:strings.LastIndex(host, ".")+1], number)
}
