package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Schedule takes backups while its server leads. They are made from a view of
// the state, beside the leader's loop, so a slow target delays no write.
type Schedule struct {
	config *config.Config
	node   *cluster.Node
	blobs  *bundles.Replicator
	// unstored stands in for the record until the cluster's level can store one.
	unstored *state.Backup
}

const schedulePath = "/backup-schedule"

// NewSchedule also tells the other servers of this one's settings.
func NewSchedule(cfg *config.Config, node *cluster.Node, blobs *bundles.Replicator) *Schedule {
	s := &Schedule{config: cfg, node: node, blobs: blobs}
	peer.Handle(node.Network, schedulePath, func(context.Context, struct{}) (v1.BackupStatus, error) { return s.settings(), nil })
	return s
}

func (s *Schedule) settings() v1.BackupStatus {
	return v1.BackupStatus{Every: s.config.Backups.Every, Target: s.config.Backups.Target()}
}

// outcome is the end of one try. It has both a backup and an error if only the pruning failed.
type outcome struct {
	began      time.Time
	rotationID string
	saved      *v1.Backup
	lostSince  map[string]string
	err        error
}

// Run works until ctx ends. It does not wait for a target that hangs.
func (s *Schedule) Run(ctx context.Context) {
	var running chan outcome
	for {
		changed, loop, wait := s.node.Changed(), s.node.Loop(), time.Second
		switch {
		case loop == nil:
			wait = time.Minute
		case s.config.Backups.Target() == "":
			s.standIn(ctx, loop)
			wait = s.config.Timing.Inventory.Std()
		default:
			record := s.update(ctx, loop, s.settings(), func(*state.Backup) {})
			left := time.Until(dueAt(record, state.LastRotation(s.node.Store.View()), time.Now()))
			if running == nil && left > 0 {
				wait = min(wait, left)
			} else if running == nil {
				running = make(chan outcome, 1)
				go func(done chan<- outcome) { done <- s.take(ctx) }(running)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(wait):
		case o := <-running:
			if running = nil; s.node.Loop() != nil && ctx.Err() == nil {
				s.update(ctx, s.node.Loop(), s.settings(), o.enter)
			}
		}
	}
}

func (o outcome) enter(b *state.Backup) {
	if b.TriedAt, b.RotationID, b.Status.Failure = o.began, o.rotationID, ""; o.err != nil {
		b.Status.Failure = text.Line(o.err.Error(), 500)
	}
	if o.saved != nil {
		b.Status.Last, b.LostSince = o.saved, o.lostSince
	}
}

// update brings the record up to date, and writes only if it has changed.
func (s *Schedule) update(ctx context.Context, loop *leader.Loop, settings v1.BackupStatus, edit func(*state.Backup)) *state.Backup {
	view, now := s.node.Store.View(), time.Now()
	old := state.BackupOf(view)
	if state.LevelOf(view) == level.First {
		old = s.unstored
	}
	b := &state.Backup{Status: v1.BackupStatus{Since: metav1.NewTime(now)}}
	if old != nil {
		*b = *old
	}
	was := b.Status
	if b.Status.Every != settings.Every || b.Status.Target != settings.Target {
		b.Status.Every, b.Status.Target, b.TriedAt = settings.Every, settings.Target, time.Time{}
		if was.Failure == "" && !was.Overdue { // A shorter interval does not make the past late.
			b.Status.Since = metav1.NewTime(now)
		}
	}
	edit(b)
	b.Status = b.At(now)
	b = state.Fit(view, b)
	if s.unstored = b; !reflect.DeepEqual(b, old) && loop != nil {
		_ = loop.Update(ctx, func(d *state.Draft) error { // The next leader goes by the last record.
			state.Backups.Put(d, b)
			for _, e := range news(was, b.Status) {
				e.InvolvedObject = state.ClusterOf(d).Ref()
				d.Emit(now, e)
			}
			return nil
		})
	}
	return b
}

// standIn is for a leader that has no schedule. That is a failure if another server has one.
func (s *Schedule) standIn(ctx context.Context, loop *leader.Loop) {
	view, allAnswered := s.node.Store.View(), true
	for _, server := range state.Servers.List(view) {
		if server.Name == s.node.Self.Name {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, 2*time.Second)
		theirs, err := peer.Call[v1.BackupStatus](asking, s.node.Network, server.Name, schedulePath, struct{}{})
		cancel()
		if allAnswered = allAnswered && (err == nil || peer.Refusal(err).Code == http.StatusNotFound); theirs.Target != "" {
			s.update(ctx, loop, theirs, s.unconfigured)
			return
		}
	}
	if record := state.BackupOf(view); record != nil && !allAnswered {
		s.update(ctx, loop, record.Status, s.unconfigured)
	} else if record != nil {
		_ = loop.Update(ctx, func(d *state.Draft) error { // It is tried again.
			state.Backups.Delete(d, record.GetName())
			return nil
		})
	}
}

func (s *Schedule) unconfigured(b *state.Backup) {
	if lastTrySaved(b) { // Or the next leader would take this for a failure to prune.
		b.TriedAt = time.Time{}
	}
	b.Status.Failure = "server " + s.config.Name + " leads, and its config has no backups; give every server the same"
}

func (s *Schedule) target() (Target, error) {
	if b := s.config.Backups; b.Dir == "" {
		return NewBucket(b.S3, min(max(b.Every.Std(), 5*time.Second), time.Minute))
	}
	return Folder(s.config.Backups.Dir), nil
}

func (s *Schedule) take(ctx context.Context) (o outcome) {
	// The view comes first: a rotation that it shows as done has changed the key already.
	view := s.node.Store.View()
	key := KeyFor(view, s.node.Dir.Key)
	if last := state.LastRotation(view); last != nil && last.Status.FinishedAt != nil {
		o.rotationID = last.Status.ID
	}
	o.began = time.Now()
	var target Target
	if target, o.err = s.target(); o.err != nil {
		return o
	}
	var lost []string
	if lost, o.err = s.blobs.MendAll(ctx, view); o.err != nil {
		return o
	}
	c, contents := state.ClusterOf(view), ContentsOf(view, lost)
	saved := v1.Backup{Name: Name(c.ID, o.began), At: metav1.NewTime(o.began), Server: s.config.Name, KeyID: key.ID(), Lacks: contents.Lacks()}
	saved.Size, o.err = target.Save(ctx, saved.Name, func(w io.Writer) error {
		return snapshot.Write(w, key, contents.View, func(digest string) (io.ReadCloser, error) { return s.blobs.Open(ctx, digest) })
	})
	if o.err != nil {
		return o
	}
	o.saved, o.lostSince = &saved, contents.lostSince(cmp.Or(state.BackupOf(view), &state.Backup{}).LostSince, saved.Name)
	// A restored cluster is frozen, and the backup that it should have had may be among the others.
	// Below the third level, nothing records which of them has the last copy of a lost bundle.
	if c.Frozen != "" || len(contents.Lacking) > 0 && state.LevelOf(view) < level.Third {
		return o
	}
	keep := retention{newest: s.config.Backups.Keep, before: KeptBefore(s.node.Store.View(), time.Now()), firstLacking: slices.Collect(maps.Values(o.lostSince))}
	if err := prune(ctx, target, saved.Name, keep); err != nil {
		o.err = fmt.Errorf("it was saved, but older ones cannot be deleted: %w", err)
	}
	return o
}
