package simulation

import (
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// memory tracks what a restore makes Skein forget. The checks excuse only that.
// Its keys are machines' uids, slots' names, placement groups' labels and notified troubles.
type memory struct {
	// clock counts changes, and changedAt has each key's last.
	clock     int
	changedAt map[string]int
	forgotten map[string]bool
	// strayGoneAt is when the operator last deleted a forgotten instance, which a listing may have shown already.
	strayGoneAt time.Time
}

// saved is a snapshot, with the memory's clock when it was taken.
type saved struct {
	file  []byte
	clock int
	at    time.Time
}

// anyRun stands for all runs of commands in the memory's maps.
const anyRun = "runs"

func (m *memory) touch(key string) {
	m.clock++
	m.changedAt[key] = m.clock
}

func (m *memory) remember(c state.Change) {
	switch record := c.Record().(type) {
	case *v1.Machine:
		m.touch(string(record.UID))
	case *v1.Slot, *state.Group:
		m.touch(record.GetName())
	case *state.Run:
		m.touch(anyRun)
	}
}

// forgot reports whether a machine changed after a backup that was then restored.
func (w *world) forgot(m *v1.Machine) bool { return w.forgotten[string(m.UID)] }

func (w *world) hasForgottenInstance() bool {
	return w.strayGoneAt.After(w.leader.since) || slices.ContainsFunc(w.linode.instances, func(in *instance) bool { return w.forgotten[in.uid] })
}

// rewind puts an earlier state in place of the present one.
func (w *world) rewind(store *state.Store, clock int) {
	w.store, w.index, w.disk, w.diskLog = store, store.View().Index(), nil, nil
	clear(w.checks.acknowledged)
	w.history.rewind(store.View())
	for key, at := range w.changedAt {
		if at > clock {
			w.forgotten[key] = true
		}
	}
}

// loseEveryDisk restores a scheduled backup. Without a schedule it takes one now, and restores that later.
func (w *world) loseEveryDisk() {
	if w.bucket != nil {
		w.restoreFromBucket()
		return
	}
	backup := saved{w.save(), w.clock, w.now}
	w.after(w.upTo(time.Minute), func() {
		if w.stormy {
			w.restore(w.load(backup.file), backup.clock, func(*state.Draft) {})
		}
	})
}

// restore starts a frozen cluster from a backup, which the operator soon resumes.
func (w *world) restore(store *state.Store, clock int, edit func(*state.Draft)) {
	w.loseLeader("and every disk are lost; an older backup is restored", time.Minute)
	later := state.ClusterOf(w.view()).Epoch + 1
	w.rewind(store, clock)
	w.editNow(func(d *state.Draft, cluster *state.Cluster) {
		cluster.Epoch, cluster.Frozen = later, "restored"
		edit(d)
	})
	w.after(time.Minute+w.upTo(time.Minute), func() { w.freeze("") })
}
