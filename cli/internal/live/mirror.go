// Package live keeps a copy of what a user may see of a cluster, with one watch
// for each kind however many readers it has, and a short history for charts.
package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/backoff"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

const (
	pollEvery   = 2 * time.Second
	callTimeout = 5 * time.Second
)

var mirrored = append(kinds.Where(func(k kinds.Kind) bool { return view.KindOf(k.Kind).HasPage() }), v1.KindEvent)

// Mirror follows a cluster. It is safe for concurrent use.
type Mirror struct {
	client *client.Client

	mu       sync.Mutex
	version  uint64
	tables   map[string]*table
	polled   Polled
	history  map[v1.Ref][]Sample
	snapshot *Snapshot
}

type table struct {
	objects map[string]v1.Object
	// sorted is nil after a change.
	sorted []v1.Object
	// A table is loaded once it can be shown, and synced once its watch fills it.
	loaded, synced bool
	// err is why it has not loaded, or why its watch last failed, at failedAt.
	err      error
	failedAt time.Time
}

// Polled is what cannot be watched.
type Polled struct {
	Cluster v1.ClusterStatus
	User    v1.User
	// Err is why the latest poll failed, and HeardAt is when one last worked.
	Err     error
	HeardAt time.Time

	costs     []v1.Cost
	priced    bool
	autoscale []v1.FleetAutoscale
}

// Overdue reports whether a poll should have ended by now, as after the command was suspended or the computer slept.
func (p Polled) Overdue(now time.Time) bool {
	return now.Round(0).Sub(p.HeardAt) > pollEvery+2*callTimeout // The monotonic clock stops during sleep.
}

func newMirror(c *client.Client) *Mirror {
	m := &Mirror{client: c, tables: map[string]*table{}}
	for _, kind := range mirrored {
		m.tables[kind] = &table{objects: map[string]v1.Object{}}
	}
	return m
}

// Start follows the cluster until ctx ends.
func Start(ctx context.Context, c *client.Client) *Mirror {
	m := newMirror(c)
	for _, kind := range mirrored {
		go m.watch(ctx, kind)
	}
	go func() {
		for ctx.Err() == nil {
			m.poll(ctx)
			m.sample(time.Now())
			backoff.Sleep(ctx, pollEvery)
		}
	}()
	return m
}

func (m *Mirror) change(kind string, edit func(*table)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit(m.tables[kind])
	m.tables[kind].sorted = nil
	m.version++
}

func (m *Mirror) objects(kind string) client.Objects[v1.Object] {
	return m.client.Kind(kinds.Of(kind).Resource)
}

func (m *Mirror) watch(ctx context.Context, kind string) {
	first, synced := map[string]v1.Object{}, false
	for c, err := range m.objects(kind).Watch(ctx, client.Selector{}) {
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if !synced {
				m.loadStale(ctx, kind)
			} else {
				m.change(kind, func(t *table) { t.err, t.failedAt = err, time.Now() })
			}
			backoff.Sleep(ctx, pollEvery)
		case c.Type == client.Synced:
			synced = true
			m.change(kind, func(t *table) { *t = table{objects: first, loaded: true, synced: true} })
		case !synced:
			first[c.Object.GetName()] = c.Object
		case c.Type == client.Deleted:
			m.change(kind, func(t *table) { delete(t.objects, c.Object.GetName()) })
		default:
			m.change(kind, func(t *table) { t.objects[c.Object.GetName()] = c.Object })
		}
	}
}

// loadStale shows what one server last knew, for no watch starts without quorum.
func (m *Mirror) loadStale(ctx context.Context, kind string) {
	list, err := m.objects(kind).Stale().List(ctx, client.Selector{})
	if apierrors.IsNotFound(err) { // The servers are older than the kind.
		err = nil
	}
	m.change(kind, func(t *table) {
		if t.synced {
			return
		}
		if t.err = err; err != nil {
			return
		}
		*t = table{objects: map[string]v1.Object{}, loaded: true}
		for _, o := range list.Items {
			t.objects[o.GetName()] = o
		}
	})
}

func (m *Mirror) poll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	p := m.Snapshot().Polled
	cluster, err := m.client.Cluster(ctx)
	if p.Err = err; err == nil {
		p.Cluster, p.HeardAt = cluster, time.Now()
	}
	if err == nil && !cluster.Quorum && !m.Snapshot().Loaded {
		for _, kind := range mirrored { // The watches would first wait out an election.
			m.loadStale(ctx, kind)
		}
	}
	if err == nil && cluster.Quorum {
		if p.User.Role == "" {
			p.User, _ = m.client.WhoAmI(ctx) // The next poll asks again.
		}
		p.autoscale, _ = m.client.Autoscale(ctx) // Without them, the stored readings show.
		p.costs, err = m.client.Costs(ctx)
		p.priced = err == nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.polled = p
	m.version++
}

// Snapshot returns the present state, which must not be changed.
func (m *Mirror) Snapshot() *Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.snapshot != nil && m.snapshot.Version == m.version {
		return m.snapshot
	}
	s := &Snapshot{Version: m.version, Polled: m.polled, Loaded: !m.polled.HeardAt.IsZero(), lists: map[string][]v1.Object{}}
	for _, kind := range mirrored {
		t := m.tables[kind]
		if t.sorted == nil {
			t.sorted = slices.SortedFunc(maps.Values(t.objects), byName)
		}
		s.lists[kind], s.Loaded = t.sorted, s.Loaded && t.loaded
		if !t.loaded {
			s.LoadErr = cmp.Or(s.LoadErr, t.err)
		}
		// A watch does not say when it works again, but one that does not has failed anew by then.
		if time.Since(t.failedAt) < 2*pollEvery {
			s.WatchErr = cmp.Or(s.WatchErr, t.err)
		}
	}
	s.summarize()
	m.snapshot = s
	return s
}

func byName(a, b v1.Object) int { return cmp.Compare(a.GetName(), b.GetName()) }

// Logs reads a unit's journal, or with no unit the agent's own output. Logs are not mirrored.
func Logs(ctx context.Context, c *client.Client, machine string, options client.LogOptions) (v1.Output, error) {
	if options == (client.LogOptions{}) {
		return c.Logs(ctx, machine)
	}
	out := v1.Output{Machine: machine}
	err := c.StreamLogs(ctx, machine, options, func(lines string) bool {
		out.Text += lines
		return true
	})
	return out, err
}
