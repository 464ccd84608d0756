//go:build hosts

package hosts

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// shopWithDatabase takes the place of the PostgreSQL example's clients. A migration
// adds a row, which a second run would add again, and then waits until the test opens its gate.
const shopWithDatabase = `
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: app}
spec:
  replicas: 2
  after: [db]
  strategy: {autoRollback: true}
  release:
    command:
      - sh
      - -ec
      - |
        until psql -qc 'CREATE TABLE IF NOT EXISTS migrations (version text); CREATE TABLE IF NOT EXISTS gates (version text)'; do sleep 0.2; done
        psql -qc "INSERT INTO migrations VALUES ('$VERSION')"
        echo "migrating to $VERSION with $PGPASSWORD"
        until [ "$VERSION" = 1 -o -n "$(psql -Atc "SELECT 1 FROM gates WHERE version = '$VERSION'")" ]; do sleep 0.2; done
  template:
    spec:
      providerSpec:
        value:
          region: us-ord
          type: g6-nanode-1
          image: linode/debian12
          privateIP: true
          nodeBalancers: [{id: 1234, configID: 5678, port: 8080, drainDelay: 0s}]
      app:
        image: "${{ image }}"
        port: 8080
        health: /healthz
        pullSecret: registry
        envFrom: [shop]
        env: {PGSERVICEFILE: /etc/app/pg_service.conf, PGSERVICE: db}
        mounts: [/etc/app/pg_service.conf]
      discovery:
        - fleet: db
          path: /etc/app/pg_service.conf
          template: "[db]\ndbname=app\nuser=app\n{{range .}}host={{.addresses.private}}{{end}}\n"
`

// balancedCloud has NodeBalancer 1234, with the port 5678.
func balancedCloud(t *testing.T) (*cloud, *balancer) {
	front := newBalancer(t)
	linode := newCloud(t, cloudOptions{balancers: map[int]*balancer{1234: front}})
	linode.AddPort(linodesim.BalancerPort{ID: 1234, ConfigID: 5678}, linodesim.PortSpec{Region: "us-ord", Check: "http", CheckPath: "/"})
	return linode, front
}

func (h *host) askApp(path string) (string, error) { return fetch("http://" + h.ip + ":8080" + path) }

// awaitApp waits until the application's answer holds a text.
func (h *host) awaitApp(path, part string) {
	h.t.Helper()
	must(h.t, eventually(func() error {
		got, err := h.askApp(path)
		if err == nil && !strings.Contains(got, part) {
			err = fmt.Errorf("%s answers %s with %q, want %q", h.name, path, got, part)
		}
		return err
	}))
}

// killLeader returns once another server leads. systemd brings the first back.
func killLeader(servers []*host) {
	operator := servers[0]
	operator.t.Helper()
	leader := func(other *host) (found *host) {
		must(operator.t, eventually(func() error {
			status, err := ask[v1.ClusterStatus](operator, "cluster status")
			for _, server := range status.Servers {
				if i := slices.IndexFunc(servers, func(h *host) bool { return h.name == server.Name }); server.Leader && servers[i] != other {
					found = servers[i]
					return nil
				}
			}
			return errors.Join(errors.New("no new server leads"), err)
		}))
		return found
	}
	former := leader(nil)
	former.run("systemctl kill -s KILL skein-controld; systemctl stop skein-controld")
	leader(former)
	former.run("systemctl start skein-controld")
}

func TestHostContainerShipsWithEachMigrationRunOnce(t *testing.T) {
	t.Parallel()
	linode, front := balancedCloud(t)
	ctl := linode.firstServer()
	servers := []*host{ctl, linode.furtherServer(ctl, "ctl-2"), linode.furtherServer(ctl, "ctl-3")}
	awaitVoters(ctl, 3)
	images := newRegistry(t, true)
	images.announce("1s", servers...)
	awaitVoters(ctl, 3)
	copyPostgreSQLExample(ctl)
	ctl.write("shop.yaml", shopWithDatabase)
	ctl.run(`awk '/^---/ && ++n == 3 {exit} 1' postgresql.yaml >db.yaml
		skein create secret shop --from-literal PGPASSWORD=change-me
		skein create secret registry --from-literal username="$1" --from-literal password="$2"`, registryUser, registryPassword)
	ship := func(image string, flags ...string) string {
		t.Helper()
		return ctl.run(`image=$1; shift; skein apply -f db.yaml -f shop.yaml --var image="$image" "$@" 2>&1`, append([]string{image}, flags...)...)
	}

	first, _ := images.push("1")
	wantText(t, ship(first, "--wait", "--timeout=150s"), "migrating to 1 with [secret]")
	_, db := linode.hostOf("db")
	apps := slices.DeleteFunc(linode.awaitHosts(3), func(h *host) bool { return h == db })
	sql := func(query string) string { return "cd /; runuser -u postgres -- psql -Atd app -c \"" + query + "\"" }
	allServe := func(version string) {
		t.Helper()
		for _, h := range apps {
			if got, err := h.askApp("/"); got != version {
				t.Fatalf("%s serves %q (%v), want %s", h.name, got, err, version)
			}
		}
	}
	migrateWithoutALeader := func(version, former string) {
		t.Helper()
		db.await(sql("SELECT * FROM migrations") + " | grep -x " + version)
		killLeader(servers)
		allServe(former)
		db.run(sql("INSERT INTO gates VALUES ('" + version + "')"))
	}
	stopRequests := steadyRequests(t, front.fetchPage)
	apps[0].run(`podman tag "$(podman images -q)" localhost/mine:kept`)

	// A fetch fails, for a full disk and then for a broken registry. Nobody is drained, and nothing is migrated.
	started := []string{apps[0].property("skein-app", "InvocationID"), apps[1].property("skein-app", "InvocationID")}
	isRolledBack := func(image, why string) {
		t.Helper()
		ship(image)
		ctl.await("skein events | grep 'rolled back.*" + why + "'")
		for i, h := range apps {
			h.wantProperty("skein-app", "InvocationID", started[i])
		}
	}
	const records = "/var/lib/skein-agent/images"
	apps[1].run("cp -a " + records + " records; mount -t tmpfs -o size=1m tmpfs " + records + "; cp -a records/. " + records)
	second, _ := images.push("2")
	isRolledBack(second, "is too full")
	// After a rollback the agent discards what it began to fetch, which keeps these disks busy for a moment.
	apps[1].await("umount " + records)
	// Nor is anybody drained on a disk that has no room for the start.
	apps[1].run("mount -t tmpfs -o size=1m tmpfs /var/lib/containers")
	ctl.await("skein status | grep DiskFull")
	isRolledBack(second, "could not be started again")
	apps[1].await("umount --recursive /var/lib/containers")
	ctl.await("! skein status | grep DiskFull")
	broken, layer := images.push("broken")
	must(t, os.Remove(layer))
	isRolledBack(broken, "pull .*: exit status 125: .*blob")

	ship(second)
	migrateWithoutALeader("2", "1")
	ctl.run("skein rollout status deployment/app")
	allServe("2")

	images.stop()
	ctl.run("skein rollout undo deployment/app --wait")
	allServe("1")
	images.start()

	third, _ := images.push("3")
	db.run(sql("INSERT INTO gates VALUES ('3')"))
	ship(third, "--wait")
	bad, _ := images.push("bad")
	ship(bad)
	migrateWithoutALeader("bad", "3")
	wantText(t, ctl.run("skein rollout status deployment/app 2>&1 || true"), "was rolled back", "keeps exiting", "this version is broken")
	for _, h := range apps {
		h.awaitApp("/", "3")
	}

	pages := stopRequests()
	t.Logf("pages served: %v", pages)
	if got := strings.Fields(db.run(sql("SELECT * FROM migrations"))); !slices.Equal(got, []string{"1", "2", "3", "bad"}) {
		t.Errorf("the migrations that ran are %v", got)
	}
	if ledger := linode.Ledger(); len(ledger.Creates) != 3 {
		t.Errorf("%d instances were made, want 3", len(ledger.Creates))
	}

	// The running version and the good one before it stay, and nothing else of Skein's.
	const versions = `podman images -qa | sort -u | xargs podman image inspect | grep -o 'VERSION=[a-z0-9]*' | sort -u | xargs`
	apps[1].await(`test "$(` + versions + `)" = "VERSION=1 VERSION=3"`)
	fourth, _ := images.push("4")
	db.run(sql("INSERT INTO gates VALUES ('4')"))
	ship(fourth, "--wait")
	apps[1].await(`test "$(` + versions + `)" = "VERSION=3 VERSION=4"`)
	apps[0].await(`test $(podman images -n localhost/skein-app --format '{{.Names}}' | grep -o 'skein-app:[0-9a-f]*' | sort -u | wc -l) = 2`)
	apps[0].run("podman image exists localhost/mine:kept")
	for _, h := range apps {
		h.run(`test -z "$(grep -rslF -e "$1" -e "$(printf %s "$2:$1" | base64)" /var/lib/skein-agent /run/skein* /etc/systemd/system)"`, registryPassword, registryUser)
	}
}
