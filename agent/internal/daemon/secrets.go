package daemon

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/secret"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// accountPoll is how soon a file goes to a user whom a running apply has made.
const accountPoll = 100 * time.Millisecond

// secrets is the state of the Secrets' files.
type secrets struct {
	keeper  secret.Keeper
	files   []agentproto.SecretFile
	trouble secret.Trouble
	triedAt time.Time
	// checks were those in force at the last try.
	checks *state.Checks
}

func newKeeper(store *state.Store, options Options) secret.Keeper {
	return secret.Keeper{
		StateDir: options.StateDir, Confine: options.Confine, Places: store.Get().Placed.Secrets,
		Remember: func(places []secret.Place) {
			if err := store.Update(func(s *state.State) { s.Placed.Secrets = places }); err != nil {
				options.Log.Warn("cannot record the Secrets' files yet", "error", err)
			}
		},
	}
}

// keepSecrets acts only on orders that a server has just given. Those from disk
// list no Secrets, and a machine that is gone has no orders.
func (l *loop) keepSecrets() {
	if !l.instructed {
		return
	}
	s, config := &l.secrets, l.orders().Config
	before := fmt.Sprint(s.trouble)
	if l.work.Wiped = l.wipeDue(); l.work.Wiped {
		s.trouble = secret.Trouble{Unremoved: s.keeper.Wipe(s.files)}
	} else {
		beforeTurn := config != nil && config.ID != l.work.Apply.ID
		var unremoved error
		if !beforeTurn { // First, since a new file may need the place of an old one.
			unremoved = s.keeper.Prune(s.files, l.filesInUse())
		}
		s.trouble = s.keeper.Keep(s.files, beforeTurn)
		s.trouble.Unremoved = unremoved
	}
	if len(s.files) > 0 {
		l.refreshAppFiles()
	}
	s.triedAt, s.checks = time.Now(), l.work.Checks
	if err := errors.Join(s.trouble.Err(), s.trouble.Unremoved); err != nil && fmt.Sprint(s.trouble) != before {
		l.Log.Warn("cannot write or remove a Secret's file yet", "error", err)
		l.output.Printf(output.Config, "%v", err)
	}
}

// filesInUse must outlast their Secrets' orders: the checks before may still
// be in force, and a discovery file may have taken a Secret's path.
func (l *loop) filesInUse() (paths []string) {
	if l.work.Checks != nil {
		for _, check := range l.work.Checks.List {
			for _, source := range check.SecretHeaders() {
				paths = append(paths, source.Secret.Path())
			}
		}
	}
	for _, list := range l.orders().Discovery {
		paths = append(paths, list.Path)
	}
	return paths
}

// wipeDue reports whether the files must be gone. A drain's steps, and the application, may still need them.
func (l *loop) wipeDue() bool {
	orders := l.orders()
	return orders.WipeSecrets && (l.work.Wiped || l.app.Spec == nil && (orders.Drain == nil || finished(orders.Drain, l.work.Drain)))
}

func (l *loop) wipeOutstanding() bool { return l.orders().WipeSecrets && !l.work.Wiped }

func (l *loop) reconcileWipe() {
	if l.wipeOutstanding() && l.wipeDue() {
		l.keepSecrets()
	}
}

// reconcileSecrets tries again for files that are not as ordered, and looks for any that something else has changed.
func (l *loop) reconcileSecrets(now time.Time) {
	s := &l.secrets
	if s.checks != l.work.Checks {
		l.keepSecrets()
	}
	leftAlone := len(s.files) == 0 || l.work.Wiped || l.runs.active == applying
	if s.trouble == (secret.Trouble{}) && leftAlone || !l.instructed {
		return
	}
	wait := l.store.Get().Heartbeat()
	if l.runs.active == applying && s.trouble.Unowned != nil {
		wait = accountPoll
	}
	if l.due(s.triedAt.Add(wait), now) {
		l.keepSecrets()
		l.wakeBy(now.Add(wait))
	}
}

func (l *loop) secretsReport() *agentproto.SecretsReport {
	if !l.instructed {
		return nil
	}
	report := &agentproto.SecretsReport{ID: l.orders().SecretsID, Wiped: l.work.Wiped}
	if err := errors.Join(l.secrets.trouble.Unwritten, l.secrets.trouble.Unremoved); err != nil {
		report.Error = text.Line(strings.ReplaceAll(err.Error(), "\n", "; "), maxProblem)
	}
	return report
}

// withSecrets amends the result of an apply that began with a file waiting for
// its owner. It returns nil if the apply made that owner: whatever it started
// may have failed to read the file, so it must run again.
func withSecrets(result host.Result, now secret.Trouble) *host.Result {
	switch {
	case result.Outcome == host.OutcomeBusy:
		return &result
	case now.Err() == nil:
		return nil
	case result.Outcome == host.OutcomeFailed:
		// The run's own failure may be why the owner was not made.
		result.Message = text.Line(result.Message, 300) + "; " + now.Err().Error()
	default:
		result.Message = now.Err().Error()
	}
	return &host.Result{Outcome: host.OutcomeFailed, Message: text.Line(result.Message, 1000)}
}
