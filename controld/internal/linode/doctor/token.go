package doctor

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// ReplaceToken is the next step for a token that will not do.
const ReplaceToken = "make a new token for the same Linode user, put it in linode.tokenFile on every server, and restart skein-controld if systemd hands it the token"

const expiryNotice = 14 * 24 * time.Hour

// ExpiresSoon says when a token expires, and is empty unless that is within two weeks.
func ExpiresSoon(expiry, now time.Time) string {
	switch left := expiry.Sub(now); {
	case expiry.IsZero() || left > expiryNotice:
		return ""
	case left <= 0:
		return "expired at " + reason.Clock(expiry)
	case left < 24*time.Hour:
		return "expires within a day, at " + reason.Clock(expiry)
	default:
		return fmt.Sprintf("expires in %s, at %s", reason.Count(int(left.Hours()/24+0.5), "day"), reason.Clock(expiry))
	}
}

func token(r *preflight.Report, e Evidence, s Server) {
	at := r.On("token", "")
	if err := s.Token.Err; err != nil {
		if err.Fault == cloud.BadToken || err.Fault == cloud.WrongAccount {
			at.Fail("the Linode token cannot be used: "+err.Reason, "it may have expired or been revoked; "+ReplaceToken)
		} else {
			at.Unasked("the token", err)
		}
		r.On("scopes", "").Unasked("the token's scopes", err)
		r.On("expiry", "").Unasked("the token's expiry", err)
		return
	}
	t := s.Token.Value
	if t.Restricted {
		at.Fail("the token belongs to "+t.Username+", a restricted user, who cannot set the tag that marks Skein's instances", "give that user full account access")
	} else {
		at.Pass("Linode accepts the token, of user %s", t.Username)
	}
	scopes(r.On("scopes", ""), e, t.Scopes)
	expiry(r.On("expiry", ""), t.Expiry, e.Now)
}

func instanceScopes(e Evidence) []preflight.Scope {
	needs := preflight.Scopes(&v1.Linode{})
	for _, w := range e.Wants {
		needs = append(needs, preflight.Scopes(w.Value)...)
	}
	return needs
}

func scopes(at preflight.Topic, e Evidence, has cloud.Scopes) {
	if has == nil {
		at.Unknown("Linode did not say which scopes the token has", "look under API Tokens in Cloud Manager")
		return
	}
	enough := true
	for _, needs := range scopeNeeds {
		for _, need := range needs(e) {
			if has.Lack(need.Name) {
				enough = false
				at.Fail(fmt.Sprintf("the token lacks %s, which is needed for %s", need.Name, need.For), "a token's scopes cannot change, so "+ReplaceToken)
			}
		}
	}
	for _, w := range e.Wants {
		for _, need := range preflight.PossibleScopes(w.Value) {
			if has.Lack(need.Name) {
				enough = false
				at.Warn(fmt.Sprintf("the token lacks %s, which Linode may demand for %s", need.Name, need.For), "if creates fail with MissingScope, use a token that has it")
			}
		}
	}
	if enough {
		at.Pass("the token has every scope that is needed")
	}
}

func expiry(at preflight.Topic, seen cloud.Seen[time.Time], now time.Time) {
	switch soon := ExpiresSoon(seen.Value, now); {
	case seen.Missing():
		at.Unknown("the token's expiry could not be checked: "+seen.Err.Reason, "look it up where the token was made")
	case !seen.Known():
		at.Unasked("the token's expiry", seen.Err)
	case soon != "":
		at.Warn("the token "+soon, ReplaceToken)
	case seen.Value.IsZero():
		at.Pass("the token does not expire")
	default:
		at.Pass("the token expires at %s", reason.Clock(seen.Value))
	}
}
