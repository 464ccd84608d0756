package backup

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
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
	config      *config.Config
	node        *cluster.Node
	blobs       *bundles.Replicator
	askSettings cluster.Question[struct{}, v1.BackupStatus]
	// taking is held during a backup, since one whose target hangs outlasts its term.
	taking sync.Mutex
}

// NewSchedule also tells the other servers of this one's settings.
func NewSchedule(cfg *config.Config, node *cluster.Node, blobs *bundles.Replicator) *Schedule {
	s := &Schedule{config: cfg, node: node, blobs: blobs}
	s.askSettings = cluster.NewQuestion(node, "/backup-schedule", func(context.Context, struct{}) (v1.BackupStatus, error) { return s.settings(), nil })
	return s
}

func (s *Schedule) settings() v1.BackupStatus {
	return v1.BackupStatus{Every: s.config.Backups.Every, Target: s.config.Backups.Target()}
}

// Run is the leader's duty of taking backups. It does not wait for a target that hangs.
func (s *Schedule) Run(ctx context.Context, loop *leader.Loop) {
	var running chan Outcome
	for ctx.Err() == nil {
		wait := time.Second
		switch {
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
				go s.take(ctx, running)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		case o := <-running:
			if running = nil; ctx.Err() == nil {
				s.update(ctx, loop, s.settings(), o.Enter)
			}
		}
	}
}

func (s *Schedule) take(ctx context.Context, done chan<- Outcome) {
	s.taking.Lock()
	defer s.taking.Unlock()
	source := Source{View: s.node.Store.View, Now: time.Now, Key: s.node.Dir.Key, Bundles: s.blobs, Server: s.config.Name, Keep: s.config.Backups.Keep}
	done <- source.Take(ctx, s.target)
}

// update brings the record up to date, and writes only if it has changed.
func (s *Schedule) update(ctx context.Context, loop *leader.Loop, settings v1.BackupStatus, edit func(*state.Backup)) *state.Backup {
	view, now := s.node.Store.View(), time.Now()
	old := state.BackupOf(view)
	b := state.Fit(view, Revise(old, settings, now, edit))
	if !reflect.DeepEqual(b, old) {
		_ = loop.Update(ctx, func(d *state.Draft) error { // The next leader goes by the last record.
			Store(d, old, b, now)
			return nil
		})
	}
	return b
}

// standIn is for a leader that has no schedule. That is a failure if another server has one.
func (s *Schedule) standIn(ctx context.Context, loop *leader.Loop) {
	replies, allAnswered := maps.Collect(s.askSettings(ctx, 2*time.Second, struct{}{})), true
	view := s.node.Store.View()
	for _, server := range slices.SortedFunc(maps.Keys(replies), func(a, b *state.Server) int { return strings.Compare(a.Name, b.Name) }) {
		if theirs := replies[server].Answer; theirs.Target != "" {
			s.update(ctx, loop, theirs, s.unconfigured)
			return
		}
		allAnswered = allAnswered && replies[server].Err == nil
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
	b.Status.Failure = "server " + s.config.Name + " is the leader, and its config has no backups; give every server the same backup settings"
}

func (s *Schedule) target() (Target, error) {
	if b := s.config.Backups; b.Dir == "" {
		return NewBucket(b.S3, min(max(b.Every.Std(), 5*time.Second), time.Minute))
	}
	return Folder(s.config.Backups.Dir), nil
}
