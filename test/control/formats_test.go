package control

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// Each folder in testdata holds what one format's first release stored: a data
// folder, a backup, and the objects that they hold. Add one for a new format,
// with SKEIN_BIN_DIR naming that release's programs, and never rewrite one.
var newFixture = flag.String("new-fixture", "", "write what this version stores to testdata/`NAME`")

const fixtureArgument = "private-argument"

const fixturePool = `---
apiVersion: skein.dev/v1
kind: MachineClass
metadata: {name: small}
spec: {providerSpec: {value: {type: g6-nanode-1, image: linode/debian12, antiAffinity: true, tags: [workers]}}}
---
apiVersion: skein.dev/v1
kind: MachinePool
metadata: {name: workers, labels: {team: batch}}
spec:
  replicas: 2
  failureDomains: [us-ord, us-iad]
  template:
    spec:
      providerSpec: {valueFrom: {machineClass: {name: small}}}
      readiness: [{name: own, exec: ["true"]}]
      drain: {onTimeout: Hold, steps: [{exec: ["true"]}]}
`

// fixtureRest has what the second format added. Nothing can listen on port 0, so the notifier keeps a backlog.
const fixtureRest = `---
{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: hook}, stringData: {url: "http://127.0.0.1:0/"}}
---
{apiVersion: skein.dev/v1, kind: Notifier, metadata: {name: ops}, spec: {url: {secret: {name: hook, key: url}}, events: [Rollouts]}}
---
{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: shop-keys}, stringData: {plain: first-value, rewritten: second-value, rolled: third-value}}
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: shop-db}
spec:
  replicas: 1
  slots: {volumes: [{name: data, sizeGB: 10}], reservedIP: true}
  template:
    spec:
      providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}
      readiness: [{name: own, exec: ["true"]}]
      discovery: [{fleet: shop-db, path: peers}]
      config:
        bundle: site
        secrets:
          - {name: shop-keys, key: plain, path: plain}
          - {name: shop-keys, key: rewritten, path: rewritten, onChange: Rewrite}
          - {name: shop-keys, key: rolled, path: rolled, onChange: Roll, mode: "0640"}
`

// declared returns each object's identity and spec, which nothing but a user changes.
func (c cluster) declared() map[string]any {
	c.t.Helper()
	all := map[string]any{}
	for _, resource := range v1.Resources() {
		var list struct {
			Items []struct {
				Metadata struct{ Name, UID string }
				Spec     any
			}
		}
		c.Must(json.Unmarshal([]byte(c.MustSkein("get", resource.Plural, "-o", "json")), &list))
		for _, item := range list.Items {
			if resource.Kind != v1.KindEvent && resource.Kind != v1.KindConfigRun { // These expire.
				all[resource.Kind+"/"+item.Metadata.Name+"/"+item.Metadata.UID] = item.Spec
			}
		}
	}
	return all
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("it runs only with -new-fixture")
	}
	// The fixture's Secret has a path in this folder.
	work := filepath.Join(os.TempDir(), "skein-fixture")
	t.Cleanup(func() { os.RemoveAll(work) })
	if err := os.Mkdir(work, 0o700); err != nil {
		t.Fatal(err)
	}
	c := start(t, harness.Options{Dir: work})
	dir, s := filepath.Join("testdata", *newFixture), c.Servers()[0]
	c.Must(errors.Join(os.MkdirAll("testdata", 0o755), os.Mkdir(dir, 0o755)))
	c.Apply(c.web(3)+fixturePool+fixtureRest, "--wait")
	c.skein("cluster rotate-key")
	c.settle(1)
	c.Apply(strings.Replace(fixtureRest, "third-value", "fourth-value", 1), "--wait")
	c.skein("exec deployment/web -- echo " + fixtureArgument)
	c.addUser("shop", v1.RoleOperator, "--scope", "shop-*")
	c.skein("dry-run deployment/web")
	c.addUser("ci", v1.RolePlanner)
	c.skein("cluster token")
	c.skein("cluster freeze")
	c.skein("cluster snapshot backup.snap")
	declared, err := json.MarshalIndent(c.declared(), "", " ")
	c.Must(err)
	s.Kill()
	agent := filepath.Join("..", "..", "agent", "internal", "state", dir)
	for _, a := range c.Agents() {
		if strings.Contains(a.Instance.Label, "shop-db") {
			c.Must(errors.Join(os.Mkdir(agent, 0o755), os.WriteFile(filepath.Join(agent, "state.json"), c.read(filepath.Join(a.StateDir, "state.json")), 0o600)))
		}
	}

	log, err := os.Create(filepath.Join(dir, "raft.db.gz"))
	c.Must(err)
	packed := gzip.NewWriter(log)
	_, err = packed.Write(c.read(filepath.Join(s.DataDir, "raft.db")))
	c.Must(errors.Join(err, packed.Close(), log.Close(), os.Remove(filepath.Join(s.DataDir, "raft.db")),
		os.CopyFS(filepath.Join(dir, "data"), os.DirFS(s.DataDir)),
		os.WriteFile(filepath.Join(dir, "backup.snap"), c.read(filepath.Join(c.WorkDir, "backup.snap")), 0o600),
		os.WriteFile(filepath.Join(dir, "objects.json"), declared, 0o600)))
}

// holds checks that a server, newly started from a fixture, has all that was stored.
func (c cluster) holds(fixture string) {
	c.t.Helper()
	var want map[string]any
	c.Must(json.Unmarshal(c.read(filepath.Join(fixture, "objects.json")), &want))
	got := c.declared()
	for name, spec := range want {
		if stored, ok := got[name]; !ok || !reflect.DeepEqual(stored, spec) {
			c.t.Errorf("%s is\n%v\nand was\n%v", name, stored, spec)
		}
	}
	c.skein("events", "admin froze the cluster")
	c.skein("audit", "froze the cluster")
	c.skein("rollout history pool/workers", "1")
	c.Must(equal("warnings of a backup, which reads every bundle", c.Skein("cluster", "snapshot", "again.snap").Stderr, ""))
	if filepath.Base(fixture) == "format1" {
		return
	}
	c.skein("get slots", "shop-db-0")
	c.skein("audit", fixtureArgument)
	c.Must(equal("an Event shows an exec's argument", strings.Contains(c.skein("events -o json", "admin ran exec on 1 machine: web-"), fixtureArgument), false))
	c.reload()
	rotation := c.status().Rotation
	c.Must(equal("the key was rotated", rotation != nil && rotation.Of == v1.RotatedKey && rotation.Phase == v1.RotationDone, true))

	var told atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); mentions(string(body), "RolloutComplete", "shop-db") == nil {
			told.Store(true)
		}
	}))
	defer hook.Close()
	c.skein("create secret hook --overwrite --from-literal url=" + hook.URL)
	c.eventually(func() error { return equal("the backlog is delivered", told.Load(), true) })
}

// unpack gives a wiped server a fixture's data folder.
func (c cluster) unpack(fixture string, s *rig.Server) {
	c.t.Helper()
	c.Must(os.CopyFS(s.DataDir, os.DirFS(filepath.Join(fixture, "data"))))
	unpacked, err := gzip.NewReader(bytes.NewReader(c.read(filepath.Join(fixture, "raft.db.gz"))))
	c.Must(err)
	log, err := io.ReadAll(unpacked)
	c.Must(errors.Join(err, os.WriteFile(filepath.Join(s.DataDir, "raft.db"), log, 0o600)))
}

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	t.Parallel()
	fixtures, err := filepath.Glob("testdata/format*")
	if err != nil || len(fixtures) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, relative := range fixtures {
		fixture, _ := filepath.Abs(relative)
		want := map[string]struct {
			users    []string
			restored string
		}{
			"format1": {[]string{"ci planner"}, "Restored 3 machines"},
			"format2": {[]string{"ci planner", "shop operator", "shop-*"}, "Restored 4 machines"},
		}[filepath.Base(fixture)]
		blank := func(t *testing.T) (cluster, *rig.Server) {
			c := start(t, harness.Options{})
			c.Must(errors.Join(c.Servers()[0].Wipe(), os.Remove(c.AdminConfig)))
			c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage}) // Or it would find the fixture's instances gone.
			return c, c.Servers()[0]
		}
		t.Run(filepath.Base(fixture)+" data folder", func(t *testing.T) {
			c, s := blank(t)
			c.unpack(fixture, s)
			c.Must(s.Start(c.Context()))
			c.expect(c.controld(s, "admin-config"), 0)
			c.skein("user list", want.users...)
			c.holds(fixture)
		})
		t.Run(filepath.Base(fixture)+" backup", func(t *testing.T) {
			c, s := blank(t)
			c.expect(c.restore(s, filepath.Join(fixture, "backup.snap"), filepath.Join(fixture, "data", "cluster.key")), 0, want.restored)
			c.StartServers(s)
			c.holds(fixture)
		})
	}
}
