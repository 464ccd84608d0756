package daemon

import (
	"log/slog"
	"testing"
	"time"

	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
)

func TestAFailingVolumeIsTriedEverMoreSlowlyUntilItsOrderChanges(t *testing.T) {
	store, err := state.Open(t.TempDir())
	must(t, err)
	defer store.Close()
	// A confined agent fails every mount, and touches nothing.
	l := &loop{Options: Options{Confine: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, ctx: t.Context(), store: store, events: make(chan func())}
	order := func(size int) {
		l.work.Orders = &orders{Slot: &agentproto.Slot{Volumes: []agentproto.Volume{{Name: "data", MountPath: "/data", SizeGB: size}}}}
	}
	restAfterAPass := func() time.Duration {
		l.reconcileVolumes(time.Now().Add(time.Hour))
		(<-l.events)()
		l.wakeAt = time.Time{}
		l.reconcileVolumes(l.volumes.doneAt)
		return l.wakeAt.Sub(l.volumes.doneAt)
	}
	order(10)
	var rests []time.Duration
	for range 6 {
		rests = append(rests, restAfterAPass())
	}
	order(20)
	if heartbeat, afresh := store.Get().Heartbeat(), restAfterAPass(); rests[0] > 2*time.Second || rests[5] < heartbeat*3/4 || rests[5] > heartbeat*5/4 || afresh > 2*time.Second {
		t.Errorf("it rested for %v, and for %s after a new order", rests, afresh)
	}
}
