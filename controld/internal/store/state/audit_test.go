package state

import (
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAuditEntriesGiveWayOnlyToEachOther(t *testing.T) {
	for at, wantAudit := range map[int][2]int{1: {0, 0}, 2: {3, MaxAudit}} {
		d := NewStore().Draft()
		Clusters.Put(d, &Cluster{Level: at})
		emit := func(n int, user string) {
			for range n {
				d.Emit(time.Time{}, v1.Event{User: user})
			}
		}
		for round, n := range []int{3, MaxAudit} {
			emit(n, []string{"early", "late"}[round])
			emit(MaxEvents, "")
			events := Events.List(d)
			if got := len(events) - MaxEvents; got != wantAudit[round] || round == 1 && events[0].User == "early" {
				t.Errorf("level %d, round %d: %d audit entries, want %d; the first is by %q", at, round, got, wantAudit[round], events[0].User)
			}
		}
	}
}
