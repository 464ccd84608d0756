//go:build hosts

package hosts

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// objectStorage runs SeaweedFS, which checks signatures, with one bucket and the manual's keys.
func objectStorage(t *testing.T, bucket string) (endpoint string) {
	dir, endpoint := t.TempDir(), "http://"+switchIP+":8333"
	identities := filepath.Join(dir, "s3.json")
	must(t, os.WriteFile(identities, []byte(`{"identities": [{"name": "skein", "credentials": [{"accessKey": "ACCESS_KEY", "secretKey": "SECRET_KEY"}], "actions": ["Read", "Write", "List"]}]}`), 0o600))
	weed := exec.CommandContext(t.Context(), "weed", "server", "-dir", dir, "-ip", switchIP, "-master.telemetry=false", "-master.volumeSizeLimitMB", "16", "-volume.max", "32",
		"-filer.localSocket", filepath.Join(dir, "f"), "-s3", "-s3.config", identities, "-s3.localSocket", filepath.Join(dir, "s"))
	weed.Dir = dir
	must(t, weed.Start())
	t.Cleanup(func() { _ = weed.Wait() })
	must(t, eventually(func() error { // To its filer, a bucket is a folder.
		resp, err := http.Post("http://"+switchIP+":8888/buckets/"+bucket+"/", "", nil)
		if err == nil && resp.Body.Close() == nil && resp.StatusCode != http.StatusCreated {
			err = errors.New(resp.Status)
		}
		return err
	}))
	return endpoint
}

func TestHostAFleetServesThroughBothRotationsAndTheLossOfEveryServer(t *testing.T) {
	t.Parallel()
	port, front := linodesim.BalancerPort{ID: 1234, ConfigID: 5678}, newBalancer(t)
	linode := newCloud(t, cloudOptions{balancers: map[int]*balancer{port.ID: front}})
	linode.AddPort(port, linodesim.PortSpec{Region: "us-ord", Check: "http", CheckPath: "/"})
	here := strings.NewReplacer("us-ord-1.linodeobjects.com", objectStorage(t, "example-backups"), "every: 1h", "every: 2s", "keep: 48", "keep: 3")
	manual := func(language, heading string, n int) string {
		return here.Replace(harness.CodeBlocks(t, language, "docs/backups.md", "docs/rotation.md")[heading][n])
	}
	schedule := func(h *host, heading string) {
		h.write("s3-credentials", manual("ini", "To a bucket", 0))
		h.run(`sed -i '/^backups:/,$d' /etc/skein/controld.yaml; printf %s "$1" >>/etc/skein/controld.yaml`, manual("yaml", heading, 0))
		h.run(manual("sh", heading, 0))
	}

	first := linode.firstServer()
	schedule(first, "To a folder")
	first.await("skein-controld verify --snapshot /var/backups/skein --key-file /var/lib/skein/cluster.key")
	servers := []*host{first, linode.furtherServer(first, "ctl-2"), linode.furtherServer(first, "ctl-3")}
	for _, h := range servers {
		awaitVoters(first, 3)
		schedule(h, "To a bucket")
	}
	awaitVoters(first, 3)
	first.write("web.yaml", fromManual(t, "yaml"))
	first.write("puppet/manifests/site.pp", fromManual(t, "puppet"))
	first.run("skein apply -f web.yaml --wait")
	linode.awaitHosts(2)
	stopRequests := steadyRequests(t, front.fetchPage)

	t.Log(first.run(manual("sh", "The CA", 0) + manual("sh", "The cluster key", 0)))
	must(t, eventually(func() error {
		status, err := ask[v1.ClusterStatus](first, "cluster status")
		if err == nil && (status.Backups.Last.KeyID != status.Rotation.To || len(status.Warnings) > 0) {
			err = fmt.Errorf("the last backup is %+v, with the warnings %q", status.Backups.Last, status.Warnings)
		}
		return err
	}))
	t.Log(first.run("skein cluster status"))
	key := first.run("cat cluster.key")
	for _, h := range servers {
		h.wantProperty("skein-controld", "NRestarts", "0")
		h.powerOff()
	}

	next := blankHost(t, "ctl-4")
	next.run(installServer)
	next.write("cluster.key", key)
	next.write("s3-credentials", manual("ini", "To a bucket", 0))
	wantText(t, next.run(manual("sh", "Check a backup", 0)), "is whole", "2 machines")
	t.Log(next.run(strings.Replace(manual("sh", "Restore a scheduled backup", 0), " --advertise 203.0.113.14 --linode-token-file /root/linode-token", linode.prepareServer(next), 1)))
	wantText(t, next.await("skein cluster strays 2>&1"), "No strays")
	next.await(`skein cluster status -o json | grep '"agents": 2'`)
	next.run("skein cluster resume; skein converge deployment/web --wait")
	linode.furtherServer(next, "ctl-5")
	awaitVoters(next, 2)

	pages := stopRequests()
	t.Logf("pages served: %v", pages)
	if ledger := linode.Ledger(); len(pages) != 2 || len(ledger.Creates) != 2 || len(ledger.Deletes) != 0 {
		t.Errorf("%d creates and %d deletes, want the same two machines throughout", len(ledger.Creates), len(ledger.Deletes))
	}
}
