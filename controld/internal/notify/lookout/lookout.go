// Package lookout finds the servers' own trouble, which no record shows, and
// passes it to the leader's loop. When it is told is package trouble's to say.
package lookout

import (
	"context"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/doctor"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/internal/backoff"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// CANotice is how long before the CA's expiry an operator is told.
const CANotice = 365 * 24 * time.Hour

// patience is how long a server has to answer, or to be greeted.
const patience = 2 * time.Second

// Lookout watches the servers while its own leads.
type Lookout struct {
	node      *cluster.Node
	heartbeat time.Duration
	askExpiry cluster.Question[struct{}, time.Time]
}

// New also tells the other servers when this one's Linode token expires.
func New(node *cluster.Node, heartbeat time.Duration, tokenExpiry func() time.Time) *Lookout {
	answer := func(context.Context, struct{}) (time.Time, error) { return tokenExpiry(), nil }
	return &Lookout{node: node, heartbeat: heartbeat, askExpiry: cluster.NewQuestion(node, "/token-expiry", answer)}
}

// Run is the leader's duty of looking once a heartbeat.
func (l *Lookout) Run(ctx context.Context, loop *leader.Loop) {
	expiries := map[string]time.Time{}
	for {
		for server, reply := range l.askExpiry(ctx, min(patience, l.heartbeat), struct{}{}) {
			if reply.Err == nil {
				expiries[server.Name] = reply.Answer
			}
		}
		now := time.Now()
		servers := l.node.ServersHeardSince(now.Add(-patience))
		loop.Tell(leader.Noticed{By: "lookout", Found: judge(servers, expiries, l.node.Dir.Trust().CA.Cert.NotAfter, now)})
		if !backoff.Sleep(ctx, l.heartbeat) {
			return
		}
	}
}

// judge takes the expiry of each server's token by its id.
func judge(servers []v1.ServerStatus, expiries map[string]time.Time, caExpiry, now time.Time) (found []trouble.Finding) {
	add := func(object v1.Ref, why reason.Reason, message, until string) {
		found = append(found, trouble.Finding{Object: object, Wait: v1.Wait{Reason: string(why), Message: message, Until: until}})
	}
	for _, s := range servers {
		ref := v1.Ref{Kind: "Server", Name: s.Name}
		if !s.Healthy {
			add(ref, reason.ServerDown, "the server does not answer", "you start it, or run `skein cluster remove "+s.Name+"` if it is gone for good")
		}
		if when := doctor.ExpiresSoon(expiries[s.ID], now); when != "" {
			add(ref, reason.TokenExpiring, "its Linode token "+when, "you "+doctor.ReplaceToken)
		}
	}
	if caExpiry.Sub(now) < CANotice {
		add(v1.Ref{}, reason.CAExpiring, "the cluster's CA expires at "+reason.Clock(caExpiry), "you run `skein cluster rotate-ca`")
	}
	return found
}
