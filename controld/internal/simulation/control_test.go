package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var clusterKey = state.NewClusterKey()

const (
	clusterID  = "0123456789ab"
	clusterTag = "skein-" + clusterID
)

// control stands in for Raft and for leader.Loop: a log that commits, and terms
// that can end at any point between a plan and its effects.
type control struct {
	store *state.Store
	index uint64
	// leader is nil during an election or an outage.
	leader *term
	// downUntil keeps an election from ending an outage early.
	downUntil time.Time
	terms     int

	// disk is a snapshot and the log after it, while a restart is being prepared.
	disk    []byte
	diskLog []*state.Entry
	oldDisk saved
	// doubted is true if the next leader will have followed no other.
	doubted bool

	servers []*server
	bucket  *bucket
	// operatorKeys are the cluster keys that the operator has copied, in order.
	operatorKeys []*state.ClusterKey
}

type term struct {
	core        *leader.Core
	since       time.Time
	events      []leader.Event
	writes      []write
	wakeAt      time.Time
	ended       bool
	pausedUntil time.Time
	// doubts is true if it began by checking its state, and planned nothing meanwhile.
	doubts bool
	// stale is the state as a deposed leader last saw it.
	stale *state.Draft
	// onCommit is called once the step in progress has committed.
	onCommit []func()
	// moved has the agents that it has seen with a new CA, and backingUp is true during a try.
	moved     map[string]bool
	backingUp bool
}

// write is a request. Done is called only if it is acknowledged.
type write struct {
	edit func(*state.Draft) error
	done func(error)
}

func (w *world) startControl() {
	w.store = state.NewStore()
	d := w.store.Draft()
	state.Clusters.Put(d, &state.Cluster{ID: clusterID, Epoch: 1, Level: level.Newest})
	for _, digest := range digests {
		state.Blobs.Put(d, &state.Blob{Key: state.Key{Name: digest}, UploadedAt: epoch.Add(24 * time.Hour), Scopes: []string{scopes[0].String()}})
	}
	w.commit(d.Entry(), d.Changes())
	w.elect()
}

func (w *world) elect() {
	if w.leader != nil || w.now.Before(w.downUntil) {
		return
	}
	w.terms++
	w.checks.callsThisMinute = 0 // Each leader asks about everything afresh.
	w.logf("leader %d is elected", w.terms)
	w.leader = &term{core: leader.NewCore(settings, rand.New(rand.NewPCG(w.rand.Uint64(), 2))), since: w.now}
	if w.leader.doubts, w.doubted = w.doubted, false; w.leader.doubts {
		w.leader.core.Doubt()
	}
	w.wake(w.leader, w.now)
	for _, in := range w.linode.instances {
		if in.agent != nil {
			w.tell(leader.Vouched{UID: in.uid, Alive: in.agent.vouched})
		}
	}
}

func (w *world) loseLeader(how string, outage time.Duration) {
	if w.leader != nil {
		w.logf("the leader %s", how)
		w.leader.ended, w.leader = true, nil
	}
	w.downUntil = w.now.Add(outage)
	w.after(outage, w.elect)
}

// depose elects another leader while this one, unaware, acts for a while longer.
func (w *world) depose() {
	old := w.leader
	if old == nil {
		return
	}
	w.loseLeader("is deposed and does not know it", w.upTo(time.Second))
	w.checks.deposed = true
	old.ended, old.stale = false, w.store.Draft()
	w.after(w.upTo(20*time.Second), func() { old.ended = true })
}

func (w *world) wake(t *term, at time.Time) {
	if t.ended || !t.wakeAt.IsZero() && !t.wakeAt.After(at) {
		return
	}
	t.wakeAt = at
	// Every step takes some time, as it would for real.
	w.after(max(at.Sub(w.now), time.Millisecond), func() {
		if t.wakeAt.Equal(at) && !t.ended {
			if t.wakeAt = (time.Time{}); !t.paused(w.now) { // The end of a pause wakes it.
				w.step(t)
			}
		}
	})
}

func (w *world) tell(e leader.Event) { w.tellTerm(w.leader, e) }

func (w *world) tellTerm(t *term, e leader.Event) {
	if t != nil && !t.ended {
		t.events = append(t.events, e)
		w.wake(t, w.now)
	}
}

func (w *world) submit(edit func(*state.Draft) error, done func(error)) {
	if t := w.leader; t != nil {
		t.writes = append(t.writes, write{edit, done})
		w.wake(t, w.now)
	}
}

func (w *world) step(t *term) {
	d := w.store.Draft()
	if t.stale != nil {
		d = t.stale.Fork()
	}
	writes, events, errs := t.writes, t.events, make([]error, len(t.writes))
	t.writes, t.events, t.onCommit = nil, nil, nil
	for i, request := range writes {
		errs[i] = d.Try(request.edit)
	}
	jobs, wakeAt := t.core.Step(d, w.now, events)
	for _, p := range t.core.TakePanics() {
		panic(fmt.Sprintf("%v: %s\n%s", p.Subject, p.Value, p.Stack))
	}
	entry := d.Entry()

	switch {
	case entry == nil:
	case t.stale != nil:
		t.ended = true
		w.commitLate(entry)
		return
	case w.fault(0.005):
		w.loseLeader("dies before its commit", w.upTo(3*time.Second))
		return
	default:
		w.commit(entry, d.Changes())
	}
	for _, committed := range t.onCommit {
		committed()
	}
	if t.stale == nil && len(jobs) > 0 && w.fault(0.01) {
		w.loseLeader("dies between its commit and its calls", w.upTo(3*time.Second))
		jobs, writes = jobs[:w.rand.IntN(len(jobs)+1)], nil
	}
	for i, request := range writes {
		if t.stale == nil {
			request.done(errs[i])
		}
	}
	for _, job := range jobs {
		w.call(job, t.stale != nil, func(r cloud.Result) { w.tellTerm(t, leader.Done{ID: job.ID, Result: r}) })
	}
	if t == w.leader && wakeAt.After(w.now) && (!t.doubts || w.now.Sub(t.since) > 2*heartbeat+time.Second) {
		w.checkExplained()
		w.checkStatus()
		w.checkWaitsAreOwn()
	}
	w.wake(t, wakeAt)
}

func (w *world) commit(entry *state.Entry, changes []state.Change) {
	before := w.view()
	w.index++
	if err := w.store.Apply(w.index, entry); err != nil {
		w.broken(1, "the leader's own entry was refused: %v", err)
	}
	if w.disk != nil {
		w.diskLog = append(w.diskLog, entry)
	}
	for _, c := range changes {
		w.watch(c)
		if e, ok := c.New.(*v1.Event); ok {
			w.logf("%s %s: %s", e.InvolvedObject, e.Reason, e.Message)
		}
	}
	w.paceCommits()
	w.checkCommit(before, changes)
	w.checkRotation(before)
	w.checkHistory(before, changes)
	w.pushOrders(changes)
}

// commitLate is a server that lost the lead and won it back between planning an
// entry and proposing it.
func (w *world) commitLate(entry *state.Entry) {
	version := w.view().Version()
	if version == entry.Base || w.disk != nil {
		return
	}
	w.index++
	if err := w.store.Apply(w.index, entry); !errors.Is(err, state.ErrStale) || w.view().Version() != version {
		w.broken(1, "an entry planned from version %d overwrote version %d", entry.Base, version)
	}
}

func (w *world) save() []byte {
	var file bytes.Buffer
	if err := snapshot.Write(&file, clusterKey, w.view(), nil); err != nil {
		w.broken(1, "write a snapshot: %v", err)
	}
	return file.Bytes()
}

func (w *world) load(file []byte) *state.Store {
	store, err := snapshot.Read(bytes.NewReader(file), clusterKey, nil)
	if err != nil {
		w.broken(1, "read a snapshot: %v", err)
	}
	return store
}

// restartFromDisk stops every server, and rebuilds the state from a snapshot
// and the log after it, through the real stored formats.
func (w *world) restartFromDisk() {
	if w.disk != nil {
		return
	}
	w.disk = w.save()
	w.after(w.upTo(10*time.Second), func() {
		if w.disk == nil {
			return
		}
		w.loseLeader("and every other server stop", w.upTo(5*time.Second))
		store := w.load(w.disk)
		for _, entry := range w.diskLog {
			data, err := entry.Encode(clusterKey)
			if err == nil {
				entry, err = state.DecodeEntry(data, clusterKey)
			}
			if err == nil {
				err = store.Apply(store.View().Index()+1, entry)
			}
			if err != nil {
				w.broken(1, "replay the log: %v", err)
			}
		}
		var want, got bytes.Buffer
		if errors.Join(w.view().Save(&want), store.View().Save(&got)) != nil || !bytes.Equal(want.Bytes(), got.Bytes()) {
			w.broken(1, "the state after a restart differs from the state before it")
		}
		w.store, w.disk, w.diskLog, w.doubted = store, nil, nil, true
	})
}
