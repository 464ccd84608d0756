package simulation

import (
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// TestDeletesInWavesNeedOneLookEach has deleted instances stay visible for a while.
// What the first wave learns must not send the next to look too soon.
func TestDeletesInWavesNeedOneLookEach(t *testing.T) {
	const waves, each, toLearn = 3, 20, 8
	overSeeds(t, *seeds/30, func(w *world) {
		m := newManifest()
		m.Replicas = waves * each
		w.apply(m)
		w.finish(m)
		w.linode.latency, w.linode.linger = 10*time.Millisecond, 300*time.Millisecond+w.upTo(2*time.Second)
		clear(w.checks.calls)
		for range waves {
			m.Replicas -= each
			w.apply(m)
			w.run(w.upTo(w.linode.linger))
		}
		w.finish(m)
		if looks := w.checks.calls[cloud.OpGet]; looks > waves*each+toLearn {
			w.stuck("%d looks at %d instances that linger for %s", looks, waves*each, w.linode.linger)
		}
	})
}
