package lookout

import (
	"slices"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/notify/trouble"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestOnlyWhatIsDownOrExpiresSoonIsTrouble(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Unix(1e9, 0)
	servers := []v1.ServerStatus{{ID: "1", Name: "a", Healthy: true}, {ID: "2", Name: "b", Healthy: true}, {ID: "3", Name: "c"}}
	expiries := map[string]time.Time{"1": now.Add(15 * day), "2": now.Add(13 * day)}
	for caLeft, want := range map[time.Duration][]string{
		366 * day: {"b TokenExpiring", "c ServerDown"},
		364 * day: {"b TokenExpiring", "c ServerDown", " CAExpiring"},
	} {
		got := each.Map(judge(servers, expiries, now.Add(caLeft), now), func(f trouble.Finding) string { return f.Object.Name + " " + f.Reason })
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
