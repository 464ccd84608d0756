package backup

import (
	"context"
	"reflect"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Schedule takes backups while its server leads. They are made from a view of
// the state, beside the leader's loop, so a slow target delays no write.
type Schedule struct {
	config *config.Config
	node   *cluster.Node
	blobs  *bundles.Replicator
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

// Run works until ctx ends. It does not wait for a target that hangs.
func (s *Schedule) Run(ctx context.Context) {
	var running chan Outcome
	source := Source{View: s.node.Store.View, Now: time.Now, Key: s.node.Dir.Key, Bundles: s.blobs, Server: s.config.Name, Keep: s.config.Backups.Keep}
	for {
		changed, loop, wait := s.node.Changed(), s.node.Loop(), time.Second
		switch {
		case loop == nil:
			wait = time.Minute
		case state.LevelOf(s.node.Store.View()) < level.Oldest: // It could store no record, and would take one backup after another.
		case s.config.Backups.Target() == "":
			s.standIn(ctx, loop)
			wait = s.config.Timing.Inventory.Std()
		default:
			record := s.update(ctx, loop, s.settings(), func(*state.Backup) {})
			left := time.Until(DueAt(record, state.LastRotation(s.node.Store.View()), time.Now()))
			if running == nil && left > 0 {
				wait = min(wait, left)
			} else if running == nil {
				running = make(chan Outcome, 1)
				go func(done chan<- Outcome) { done <- source.Take(ctx, s.target) }(running)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(wait):
		case o := <-running:
			if running = nil; s.node.Loop() != nil && ctx.Err() == nil {
				s.update(ctx, s.node.Loop(), s.settings(), o.Enter)
			}
		}
	}
}

// update brings the record up to date, and writes only if it has changed.
func (s *Schedule) update(ctx context.Context, loop *leader.Loop, settings v1.BackupStatus, edit func(*state.Backup)) *state.Backup {
	view, now := s.node.Store.View(), time.Now()
	old := state.BackupOf(view)
	b := state.Fit(view, Revise(old, settings, now, edit))
	if !reflect.DeepEqual(b, old) && loop != nil {
		_ = loop.Update(ctx, func(d *state.Draft) error { // The next leader goes by the last record.
			Store(d, old, b, now)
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
		if allAnswered = allAnswered && err == nil; theirs.Target != "" {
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
