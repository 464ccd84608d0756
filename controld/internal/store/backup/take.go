package backup

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Source is what a backup is made from.
type Source struct {
	View    func() state.View
	Now     func() time.Time
	Key     *state.ClusterKey
	Bundles interface {
		MendAll(context.Context, state.View) (lost []string, err error)
		Open(ctx context.Context, digest string) (io.ReadCloser, error)
	}
	// Server is this server's name, and Keep how many backups its config keeps.
	Server string
	Keep   int
}

// Outcome is the end of one try. It has both a backup and an error if only the pruning failed.
type Outcome struct {
	began      time.Time
	rotationID string
	saved      *v1.Backup
	lostSince  map[string]string
	err        error
}

// Enter writes the outcome into the record.
func (o Outcome) Enter(b *state.Backup) {
	if b.TriedAt, b.RotationID, b.Status.Failure = o.began, o.rotationID, ""; o.err != nil {
		b.Status.Failure = text.Line(o.err.Error(), 500)
	}
	if o.saved != nil {
		b.Status.Last, b.LostSince = o.saved, o.lostSince
	}
}

// Take saves a backup to the target that open gives, and deletes those that are no longer kept.
func (s Source) Take(ctx context.Context, open func() (Target, error)) (o Outcome) {
	// The view comes first: a rotation that it shows as done has changed the key already.
	view := s.View()
	key := KeyFor(view, s.Key)
	if last := state.LastRotation(view); last != nil && last.Status.FinishedAt != nil {
		o.rotationID = last.Status.ID
	}
	o.began = s.Now()
	var target Target
	if target, o.err = open(); o.err != nil {
		return o
	}
	var lost []string
	if lost, o.err = s.Bundles.MendAll(ctx, view); o.err != nil {
		return o
	}
	c, contents := state.ClusterOf(view), ContentsOf(view, lost)
	saved := v1.Backup{Name: Name(c.ID, o.began), At: metav1.NewTime(o.began), Server: s.Server, KeyID: key.ID(), Lacks: contents.Lacks()}
	saved.Size, o.err = target.Save(ctx, saved.Name, func(w io.Writer) error {
		return snapshot.Write(w, key, contents.View, func(digest string) (io.ReadCloser, error) { return s.Bundles.Open(ctx, digest) })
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
	keep := retention{newest: s.Keep, before: KeptBefore(s.View(), s.Now()), firstLacking: slices.Collect(maps.Values(o.lostSince))}
	if err := prune(ctx, target, saved.Name, keep); err != nil {
		o.err = fmt.Errorf("it was saved, but older ones cannot be deleted: %w", err)
	}
	return o
}
