package dashboard

import (
	"errors"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/live"
)

func TestEachCauseOfOldDataHasItsOwnWords(t *testing.T) {
	now := time.Now()
	for want, change := range map[string]func(*live.Snapshot){
		"":                           func(*live.Snapshot) {},
		"no longer accept your":      func(s *live.Snapshot) { s.Err = apierrors.NewUnauthorized("revoked") },
		"with an error: slow down":   func(s *live.Snapshot) { s.Err = apierrors.NewTooManyRequests("slow down", 1) },
		"No server answers":          func(s *live.Snapshot) { s.Err = errors.New("connection refused") },
		"This is what was known at":  func(s *live.Snapshot) { s.HeardAt = now.Add(-time.Minute) },
		"no quorum":                  func(s *live.Snapshot) { s.Cluster.Quorum = false },
		"Changes are not arriving, ": func(s *live.Snapshot) { s.WatchErr = errors.New("too many watches") },
	} {
		s := &live.Snapshot{Loaded: true}
		s.HeardAt, s.Cluster.Quorum = now, true
		change(s)
		if got := outdated(s, now); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
