package autoscale

import (
	"cmp"
	"slices"
	"sync"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Board holds each fleet's latest readings, which change too often to be stored. Any goroutine may read it.
type Board struct {
	mu     sync.Mutex
	fleets map[v1.Ref]v1.AutoscaleStatus
}

func (b *Board) post(ref v1.Ref, status *v1.AutoscaleStatus) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.fleets == nil {
		b.fleets = map[v1.Ref]v1.AutoscaleStatus{}
	}
	if delete(b.fleets, ref); status != nil {
		b.fleets[ref] = *status
	}
}

// Read returns the fleets in order.
func (b *Board) Read() []v1.FleetAutoscale {
	b.mu.Lock()
	defer b.mu.Unlock()
	list := []v1.FleetAutoscale{}
	for ref, status := range b.fleets {
		list = append(list, v1.FleetAutoscale{Ref: ref, AutoscaleStatus: status})
	}
	slices.SortFunc(list, func(a, b v1.FleetAutoscale) int { return cmp.Compare(a.String(), b.String()) })
	return list
}
