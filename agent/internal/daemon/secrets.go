package daemon

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/secret"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/pkg/agentproto"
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
}

func (l *loop) keepSecrets() {
	s, config := &l.secrets, l.orders().Config
	before := fmt.Sprint(s.trouble.Err())
	s.trouble, s.triedAt = s.keeper.Keep(s.files, config != nil && config.ID != l.work.Apply.ID), time.Now()
	if err := s.trouble.Err(); err != nil && err.Error() != before {
		l.Log.Warn("a Secret is not in place yet", "error", err)
		l.output.Printf(output.Config, "%v", err)
	}
}

// reconcileSecrets tries again for files that are not as ordered.
func (l *loop) reconcileSecrets(now time.Time) {
	if l.secrets.trouble.Err() == nil || l.gone {
		return
	}
	wait := l.store.Get().Heartbeat()
	if l.runs.active == applying {
		wait = accountPoll
	}
	if l.due(l.secrets.triedAt.Add(wait), now) {
		l.keepSecrets()
		l.wakeBy(now.Add(wait))
	}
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
