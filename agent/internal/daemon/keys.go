package daemon

import (
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/skein-fleet/skein/agent/internal/sshkeys"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
)

// keys is the state of root's SSH keys.
type keys struct {
	// tried is the order of the last try, and problem is why that failed.
	tried   *agentproto.Keys
	triedAt time.Time
	problem string
}

// keysFile is root's only for the host's own service. Any other agent, as in
// the sandbox, shares its computer, whose logins are not its to change.
func (o Options) keysFile() string {
	if o.Confine == "" && system.IsService() {
		return sshkeys.RootFile
	}
	dir := o.StateDir
	if inside, err := filepath.Rel(o.Confine, dir); o.Confine != "" && (err != nil || !filepath.IsLocal(inside)) {
		dir = o.Confine
	}
	return filepath.Join(dir, filepath.Base(sshkeys.RootFile))
}

func (l *loop) reconcileKeys(now time.Time) {
	k, order, heartbeat := &l.keys, l.orders().Keys, l.store.Get().Heartbeat()
	if order == nil || !l.instructed {
		*k = keys{}
		return
	}
	nothingToPutBack := k.problem == "" && len(order.Declared) == 0
	if reflect.DeepEqual(order, k.tried) && (nothingToPutBack || l.runs.active == applying || !l.due(k.triedAt.Add(heartbeat), now)) {
		return
	}
	l.wakeBy(now.Add(heartbeat))
	err := sshkeys.Keep(l.keysFile(), *order, l.store.Get().Placed.Keys, func(known []string) {
		if !slices.Equal(known, l.store.Get().Placed.Keys) {
			l.update(func(s *state.State) { s.Placed.Keys = known })
		}
	})
	before := k.problem
	if *k = (keys{tried: order, triedAt: now}); err == nil {
		return
	}
	if k.problem = text.Line(err.Error(), maxProblem); k.problem != before {
		l.Log.Warn("cannot update root's SSH keys yet", "error", err)
	}
}
