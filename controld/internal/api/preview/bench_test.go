package preview

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func BenchmarkPreview(b *testing.B) {
	env := admit.Env{Settings: plan.Settings{Heartbeat: time.Second, MaxMachines: 5000}, Now: time.Now(), Rand: rand.New(rand.NewPCG(1, 2)), DryRun: true}
	const size = "replicas: 1000,"
	for name, c := range map[string]struct{ spec, first, second string }{
		"replace":           {"", "small", "large"},
		"canary":            {"strategy: {canary: 1},", "small", "large"},
		"undo in a rollout": {"", "large", "small"},
		"slots":             {"slots: {volumes: [{name: data, sizeGB: 10}]},", "small", "large"},
	} {
		d := state.NewStore().Draft()
		state.Clusters.Put(d, &state.Cluster{ID: "0123456789ab", Level: level.Newest})
		apply(b, d, env, deployment(size+c.spec, "small"), bundle("a"), secret("one: x, two: x"))
		d = Write{Before: d, After: d, Env: env}.Project(web)[0].end.(*state.Draft)
		apply(b, d, env, deployment(size+c.spec, c.first))
		after := d.Fork()
		apply(b, after, env, deployment(size+c.spec, c.second))
		b.Run(name, func(b *testing.B) {
			var e v1.Effect
			for b.Loop() {
				e = Write{Before: d, After: after, Changes: after.Changes(), Env: env}.Effect(nil, web)
			}
			if len(e.Changes) != 1 {
				b.Fatal(e.Changes)
			}
		})
	}
}
