package overload

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/skein-fleet/skein/internal/chans"
)

const (
	// Below largeHeap there is too little to save.
	largeHeap = 64 << 20
	// The collector lets the heap grow by these percentages.
	busyGrowth, calmGrowth = 100, 30
	// calmAfter is how many seconds of little allocation make a server calm.
	calmAfter = 5
)

// Thrift gives a large heap's slack back to the system while the server is calm.
// When it is busy, collecting that often would cost more than the work does.
func Thrift(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	tick := time.Tick(time.Second)
	var h habit
	for chans.Wait(ctx, tick) {
		metrics.Read(samples)
		was := h.calm
		if h.see(samples[0].Value.Uint64(), samples[1].Value.Uint64()); h.calm && !was {
			debug.SetGCPercent(calmGrowth)
			debug.FreeOSMemory()
		} else if was && !h.calm {
			debug.SetGCPercent(busyGrowth)
		}
	}
}

// habit tells calm from busy.
type habit struct {
	// allocated has the running total for each of the last seconds, newest first.
	allocated [calmAfter + 1]uint64
	calm      bool
}

// see takes one second's reading. It takes more to end a calm than to keep one
// from beginning, so that a listing of the account does not end it.
func (h *habit) see(live, allocated uint64) {
	copy(h.allocated[1:], h.allocated[:])
	h.allocated[0] = allocated
	limit := live / 8
	if h.calm {
		limit = live / 2
	}
	h.calm = live >= largeHeap && allocated-h.allocated[calmAfter] < limit
}
