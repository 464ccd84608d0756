package control

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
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
		return mentions(told, "BackupFailed", "NoSuchBucket", "BackupFailed ended")
	})

	s := c.Leader()
	key := c.WriteFile("saved.key", string(c.read(filepath.Join(s.DataDir, "cluster.key"))))
	c.Must(s.Wipe())
	c.expect(c.controld(s, "restore", "--snapshot", "s3://backups/prod", "--key-file", key), 0, "Restored 1 machine from s3://backups/prod/skein-")
	c.StartServers(s)
	c.reload()
	c.awaitAgents(1)
}

// opened counts the backups in a folder that a key opens, and those of them that are whole.
func (c cluster) opened(folder, key string) (opens, whole int) {
	c.t.Helper()
	files, err := filepath.Glob(filepath.Join(folder, "*.snap"))
	c.Must(err)
	for _, file := range files {
		if r := c.controld(c.Servers()[0], "verify", "--snapshot", file, "--key-file", key); r.Code == 0 {
			opens, whole = opens+1, whole+strings.Count(r.Stdout, " is whole")
		}
	}
	return opens, whole
}

func TestALostBundleStopsNoBackupAndIsNamed(t *testing.T) {
	folder := t.TempDir()
	c := start(t, harness.Options{Config: "backups: {every: 1s, keep: 1, dir: " + folder + "}"})
	s := c.Servers()[0]
	c.settle(1)
	old, err := filepath.Glob(filepath.Join(s.DataDir, "bundles", "[0-9a-f]*"))
	c.Must(errors.Join(err, os.CopyFS(filepath.Join(c.WorkDir, "old-site"), os.DirFS(filepath.Join(c.WorkDir, "site")))))
	c.WriteFile("site/more", "")
	c.settle(1)
	c.nextBackup()
	c.Must(os.Remove(old[0]))

	lacks := "backup lacks bundle sha256:" + filepath.Base(old[0]) + " of revision 1 of machinedeployment/web"
	c.shows("cluster status", lacks)
	c.skein("events", "BackupIncomplete")
	c.skein("cluster snapshot backup.snap", lacks)
	c.nextBackup()
	key := c.WriteFile("saved.key", c.keyOf(s))
	c.eventually(func() error {
		opens, whole := c.opened(folder, key)
		return errors.Join(equal("backups", opens, 2), equal("backups with the lost bundle", whole, 1))
	})
	c.expect(c.controld(s, "verify", "--snapshot", "backup.snap", "--key-file", key), 0, "is undamaged", lacks)

	c.Must(s.Wipe())
	c.Must(os.WriteFile(s.ConfigFile, regexp.MustCompile(`(?m)^backups:\n( .*\n)*`).ReplaceAll(c.read(s.ConfigFile), nil), 0o600))
	c.expect(c.restore(s, "backup.snap", key), 0, "Restored 1 machine", lacks, "took a backup every 1s to "+folder)
	c.StartServers(s)
	c.reload()
	c.skein("cluster resume")
	c.settle(2)
	c.skein("dry-run deployment/web --path old-site")
	c.Must(equal("warnings once it is uploaded again", c.Skein("cluster", "snapshot", "later.snap").Stderr, ""))
}

func TestSomeBackupOpensWithAKnownKeyWhateverBecomesOfARotation(t *testing.T) {
	folder := t.TempDir()
	c := start(t, harness.Options{Servers: 3, Config: "backups: {every: 1s, keep: 2, dir: " + folder + "}"})
	old := c.WriteFile("old.key", c.keyOf(c.Leader()))
	c.nextBackup()
	verify := func(file, key string) {
		t.Helper()
		c.expect(c.controld(c.Servers()[0], "verify", "--snapshot", file, "--key-file", key), 0)
	}

	// With a file where its bundles' folder belongs, one server cannot reseal. It then dies in mid-rotation.
	victim := c.Followers()[0]
	obstacle := filepath.Join(victim.DataDir, "bundles")
	c.Must(os.WriteFile(obstacle, nil, 0o600))
	c.refused("cluster rotate-key --timeout 2s", "goes on without this command", "Keep your copy of the old key", "Copy cluster.key")
	c.shows("cluster status", "phase Reseal")
	victim.Kill()
	c.refused("cluster rotate-key --copied", "once this has ended")
	c.nextBackup()
	c.eventually(func() error {
		opens, _ := c.opened(folder, old)
		return equal("backups that the old key opens", opens, 2)
	})
	c.skein("cluster snapshot backup.snap")
	verify("backup.snap", old)

	// The rotation ends with nobody watching.
	c.Must(os.Remove(obstacle))
	c.StartServers(victim)
	c.eventually(func() error { return equal("the phase", c.status().Rotation.Phase, v1.RotationDone) })
	c.skein("cluster rotate-ca --wait")
	c.nextBackup()
	c.skein("cluster status", "need a new cluster key", "rotate-key --copied")
	if opens, _ := c.opened(folder, old); opens < 2 {
		t.Fatalf("the old key opens %d backups", opens)
	}
	c.skein("cluster snapshot backup.snap", "the cluster key has changed", "is kept as backup.snap.before-key-")
	c.skein("cluster snapshot backup.snap")
	verify("backup.snap.before-key-"+c.status().Backups.Last.KeyID, old)
	verify("backup.snap", filepath.Join(victim.DataDir, "cluster.key"))

	c.skein("cluster rotate-key --copied")
	c.eventually(func() error {
		files, err := os.ReadDir(folder)
		return errors.Join(err, equal("files", len(files), 2))
	})
	c.skein("cluster rotate-key", "Copy cluster.key")
	c.Must(equal("a key is uncopied after a whole command", c.status().Rotation.KeyUncopiedSince != nil, false))
}
