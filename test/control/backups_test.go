package control

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

// nextBackup waits for one that began after the call.
func (c cluster) nextBackup() (last v1.Backup) {
	c.t.Helper()
	seen := map[string]bool{}
	c.eventually(func() error {
		if b := c.status().Backups; b != nil && b.Last != nil {
			last, seen[b.Last.Name] = *b.Last, true
		}
		return equal("enough backups", len(seen) >= 3, true)
	})
	return last
}

func TestScheduledBackupsOutlastAnElectionAndPruneOnlyTheirOwn(t *testing.T) {
	folder := t.TempDir()
	c := start(t, harness.Options{Servers: 3, Config: "backups: {every: 1s, keep: 2, dir: " + folder + "}"})
	c.Must(os.WriteFile(filepath.Join(folder, "manual.snap"), nil, 0o600))
	c.settle(1)
	former := c.KillLeader()
	c.Must(equal("the writer", c.nextBackup().Server, c.Leader().Name))
	c.eventually(func() error {
		files, err := os.ReadDir(folder)
		return errors.Join(err, equal("files", len(files), 3), equal("the first", files[0].Name(), "manual.snap"))
	})
	c.skein("cluster status", "Backups: every 1s to "+folder)
	c.StopServers(append(c.Followers(), c.Leader())...)

	key := filepath.Join(former.DataDir, "cluster.key")
	c.expect(c.controld(former, "verify", "--snapshot", folder, "--key-file", key), 0, "is whole", "1 machine", "1 bundle")
	c.expect(c.controld(former, "verify", "--snapshot", folder, "--key-file", c.WriteFile("wrong.key", strings.Repeat("0", 64))), 1, "wrong cluster key")
}

func TestAFailingBucketIsReportedAndAWorkingOneRestores(t *testing.T) {
	store := s3mem.New()
	s3 := httptest.NewServer(gofakes3.New(store).Server())
	t.Cleanup(s3.Close)
	var mu sync.Mutex
	var told string
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		told += string(body)
	}))
	t.Cleanup(hook.Close)
	credentials := filepath.Join(t.TempDir(), "s3")
	if err := errors.Join(os.WriteFile(credentials, []byte("access_key = a\nsecret_key = b\n"), 0o600), store.CreateBucket("backups")); err != nil {
		t.Fatal(err)
	}
	c := start(t, harness.Options{Config: fmt.Sprintf("backups: {every: 1s, s3: {endpoint: %q, bucket: backups, prefix: prod, credentialsFile: %s}}", s3.URL, credentials)})
	c.Apply(`{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: hook}, stringData: {url: "` + hook.URL + `"}}
---
{apiVersion: skein.dev/v1, kind: Notifier, metadata: {name: ops}, spec: {url: {secret: {name: hook, key: url}}}}`)
	c.settle(1)

	c.Must(store.ForceDeleteBucket("backups"))
	c.shows("cluster status", "NoSuchBucket")
	c.refused("doctor", "NoSuchBucket")
	metrics, err := c.Client.Metrics(c.Context())
	c.Must(errors.Join(err, mentions(string(metrics), "skein_backup_failing 1")))
	c.Must(store.CreateBucket("backups"))
	c.nextBackup()
	c.eventually(func() error {
		mu.Lock()
		defer mu.Unlock()
		return mentions(told, "BackupFailed", "NoSuchBucket", "work again")
	})

	s := c.Leader()
	key := c.WriteFile("saved.key", string(c.read(filepath.Join(s.DataDir, "cluster.key"))))
	c.Must(s.Wipe())
	c.expect(c.controld(s, "restore", "--snapshot", "s3://backups/prod", "--key-file", key), 0, "Restored 1 machine from s3://backups/prod/skein-")
	c.StartServers(s)
	c.reload()
	c.awaitAgents(1)
}
