package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/cluster/rotation"
	"github.com/skein-fleet/skein/controld/internal/store/backup"
	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	backupEvery = 2 * time.Minute
	backupsKept = 2
)

// bucket is the model of the backups' target. It also lists a backup of another cluster.
type bucket struct {
	w     *world
	files map[string]saved
	// It refuses every call until downUntil, and deletes until keepsUntil.
	downUntil, keepsUntil time.Time
	savedAt, failedAt     time.Time
	// recorded is true if the log is known to hold the outcome of the last save.
	recorded bool
}

func (b *bucket) String() string  { return "the bucket" }
func (b *bucket) names() []string { return slices.Sorted(maps.Keys(b.files)) }

func (b *bucket) List(context.Context) ([]string, error) {
	return append(b.names(), backup.Name("0123", epoch)), nil
}

func (b *bucket) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(b.files[name].file)), nil
}

func (b *bucket) Save(_ context.Context, name string, write func(io.Writer) error) (int64, error) {
	w := b.w
	r := state.LastRotation(w.view())
	rotated := r != nil && r.Status.FinishedAt != nil && !r.Status.FinishedAt.Time.Before(b.savedAt.Truncate(time.Second))
	if since := w.now.Sub(b.savedAt); b.recorded && !rotated && since < backupEvery {
		w.stuck("a backup is taken only %s after the last", since)
	}
	if w.now.Before(b.downUntil) || w.fault(0.1) {
		w.narrate("a backup fails")
		b.failedAt = w.now
		return 0, errors.New("it is down")
	}
	var file bytes.Buffer
	check(write(&file))
	w.narrate("a backup is saved")
	b.files[name], b.savedAt, b.recorded = saved{file.Bytes(), w.clock, w.now}, w.now, false
	return int64(file.Len()), nil
}

func (b *bucket) Delete(_ context.Context, name string) error {
	w, i := b.w, slices.Index(b.names(), name)
	key := w.operatorKeys[len(w.operatorKeys)-1]
	switch {
	case i < 0 || i >= len(b.files)-backupsKept:
		w.broken(1, "%s is deleted, and is one of the newest or another cluster's", name)
	case state.ClusterOf(w.view()).Frozen != "":
		w.broken(8, "%s is deleted while the cluster is frozen", name)
	case b.newestFor(key) == name:
		w.broken(1, "%s is deleted, and is the last that the operator's key opens", name)
	case w.now.Before(b.keepsUntil):
		return errors.New("it refuses")
	}
	w.narrate("the backup of %s is deleted", b.files[name].at.Sub(epoch).Truncate(time.Second))
	delete(b.files, name)
	return nil
}

// newestFor names the newest backup that a key opens.
func (b *bucket) newestFor(key *state.ClusterKey) string {
	for _, name := range slices.Backward(b.names()) {
		if snapshot.Opens(bytes.NewReader(b.files[name].file), key) {
			return name
		}
	}
	return ""
}

// wholeBundles stands in for the servers' bundles, of which none is ever lost.
type wholeBundles struct{}

func (wholeBundles) MendAll(context.Context, state.View) ([]string, error) { return nil, nil }

func (wholeBundles) Open(_ context.Context, digest string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(digest)), nil
}

func (w *world) startBackups() {
	w.bucket = &bucket{w: w, files: map[string]saved{}, savedAt: w.now}
	w.every(heartbeat/2, w.driveBackups)
}

// driveBackups is one turn of the leader's schedule. A try's outcome is lost with its leader.
func (w *world) driveBackups() {
	t, b := w.leader, w.bucket
	if t == nil || t.backingUp {
		return
	}
	settings := v1.BackupStatus{Every: v1.Duration(backupEvery), Target: b.String()}
	record := func(edit func(*state.Backup), done func(error)) {
		w.submit(func(d *state.Draft) error {
			old := state.BackupOf(d)
			backup.Store(d, old, backup.Revise(old, settings, w.now, edit), w.now)
			return nil
		}, done)
	}
	old, keep := state.BackupOf(w.view()), func(*state.Backup) {}
	current := backup.Revise(old, settings, w.now, keep)
	if !reflect.DeepEqual(old, current) {
		record(keep, check)
	}
	if backup.DueAt(current, state.LastRotation(w.view()), w.now).After(w.now) {
		if w.now.Sub(b.savedAt) > backupEvery && w.now.Sub(b.failedAt) > time.Minute {
			w.stuck("the last backup is %s old, and the next is not due", w.now.Sub(b.savedAt))
		}
		return
	}
	source := backup.Source{View: w.view, Now: func() time.Time { return w.now }, Key: w.leading().key, Bundles: wholeBundles{}, Server: w.leading().name, Keep: backupsKept}
	outcome := source.Take(context.Background(), func() (backup.Target, error) { return b, nil })
	t.backingUp = true
	w.after(w.upTo(3*time.Second), func() {
		if w.leader == t {
			record(outcome.Enter, func(error) { t.backingUp, b.recorded = false, b.savedAt.After(b.failedAt) })
		}
	})
}

// copyKey is the operator's part once a rotation has ended.
func (w *world) copyKey() {
	if r := state.LastRotation(w.view()); r != nil && r.Status.KeyUncopiedSince != nil && r.Status.Phase == v1.RotationDone {
		w.operatorKeys = append(w.operatorKeys, w.leading().key.Ring()[0])
		w.administer("copy the key", func(d *state.Draft, _ admit.Env) error { return rotation.KeyCopied(d, r.Status.ID) })
	}
}

// restoreFromBucket restores the newest backup that the operator has a key for, and clears what `skein-controld restore` does.
func (w *world) restoreFromBucket() {
	for _, key := range slices.Backward(w.operatorKeys) {
		from, found := w.bucket.files[w.bucket.newestFor(key)]
		if !found {
			continue
		}
		store, err := snapshot.Read(bytes.NewReader(from.file), key, func(_ string, r io.Reader) error { _, err := io.ReadAll(r); return err })
		check(err)
		w.narrate("the backup of %s is restored", from.at.Sub(epoch).Truncate(time.Second))
		w.servers, w.bucket.recorded = nil, false
		w.restore(store, from.clock, func(d *state.Draft) {
			state.Backups.Delete(d, new(state.Backup).GetName())
			if r := state.LastRotation(d); r != nil && r.Status.Of == v1.RotatedKey && r.Status.Phase != v1.RotationDone {
				state.Rotations.Delete(d, r.GetName())
				for _, m := range state.Machines.List(d) { // Its join secret may be of a key that is lost.
					if m.Status.Agent == nil && r.Status.Phase != v1.RotationRetire {
						w.forgotten[string(m.UID)] = true
					}
				}
			} else if r != nil {
				check(rotation.KeyCopied(d, ""))
			}
		})
		w.installServers(key)
		return
	}
}

func (w *world) backupMismatch() string {
	if b := w.bucket; b != nil && (len(b.files) > backupsKept || b.newestFor(w.operatorKeys[len(w.operatorKeys)-1]) == "") {
		return fmt.Sprintf("the bucket holds %v, too many or none for the operator's key", b.names())
	}
	return ""
}
