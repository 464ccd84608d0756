package daemon

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/agent/internal/volume"
	"github.com/skein-fleet/skein/pkg/agentproto"
)

// devicePoll is how soon a device that is on its way is looked for again.
const devicePoll = 200 * time.Millisecond

// volumes is the state of the slot's volumes.
type volumes struct {
	keeper *volume.Keeper
	busy   bool
	// report is what the pass that ended at doneAt made of done.
	done   volume.Order
	doneAt time.Time
	report agentproto.SlotReport
}

func (v *volumes) unchecked() bool { return v.busy && v.doneAt.IsZero() }

func slotVariables(slot *agentproto.Slot) map[string]string {
	if slot == nil {
		return nil
	}
	variables := map[string]string{"skein_slot": slot.Name, "skein_ordinal": strconv.Itoa(slot.Ordinal)}
	for _, v := range slot.Volumes {
		variables["skein_volume_"+strings.ReplaceAll(v.Name, "-", "_")] = v.Device
	}
	return variables
}

// volumeOrder is what is to be done to the volumes now.
func (l *loop) volumeOrder() (o volume.Order) {
	if orders := l.orders(); orders.Slot != nil {
		drained := orders.Drain != nil && finished(orders.Drain, l.work.Drain)
		o.Volumes, o.Unmount, o.Detach = orders.Slot.Volumes, drained && orders.Slot.Unmount, drained && orders.Slot.Detach
		// Orders from disk may be out of date.
		o.MayFormat = l.instructed && slices.ContainsFunc(o.Volumes, func(v agentproto.Volume) bool { return v.New })
	}
	return o
}

func (l *loop) reconcileVolumes(now time.Time) {
	v, order := &l.volumes, l.volumeOrder()
	if v.busy || len(order.Volumes) == 0 {
		return
	}
	if reflect.DeepEqual(order, v.done) {
		wait := l.store.Get().Heartbeat()
		switch {
		case v.report.Failing:
			wait = min(wait, 2*time.Second)
		case v.report.Message != "":
			wait = devicePoll
		case l.orders().Drain != nil && !order.Unmount: // An operator may be at work on a machine in standby.
			return
		}
		if !l.due(v.doneAt.Add(wait), now) {
			return
		}
	}
	if v.keeper == nil {
		v.keeper = &volume.Keeper{UnitDir: "/etc/systemd/system", Reload: system.Reload, Confined: l.Confine != ""}
	}
	v.busy = true
	commands := l.commands()
	l.workers.Go(func() {
		report := v.keeper.Keep(l.ctx, commands, order)
		l.post(l.ctx, func() {
			if report.Message != v.report.Message && report.Message != "" {
				l.Log.Info(report.Message)
			}
			v.busy, v.done, v.doneAt, v.report = false, order, time.Now(), report
		})
	})
}

func mounts(order volume.Order) bool {
	return slices.ContainsFunc(order.Volumes, func(v agentproto.Volume) bool { return v.MountPath != "" })
}

// mountedAsOrdered reports whether a workload may be started.
func (l *loop) mountedAsOrdered() bool {
	order := l.volumeOrder()
	return !mounts(order) || l.volumes.report.Mounted && reflect.DeepEqual(order, l.volumes.done)
}

// volumesLacking says why the machine cannot be ready, or is empty.
func (l *loop) volumesLacking() string {
	if !mounts(l.volumeOrder()) || l.volumes.report.Mounted {
		return ""
	}
	return cmp.Or(l.volumes.report.Message, "the volumes are not mounted")
}

func (l *loop) slotReport() *agentproto.SlotReport {
	order := l.volumeOrder()
	if l.orders().Slot == nil {
		return nil
	}
	report := l.volumes.report
	report.Mounted = report.Mounted || !mounts(order)
	report.Free = report.Free && reflect.DeepEqual(order, l.volumes.done)
	return &report
}

// drainReport acknowledges a drain only once the volumes that it is to unmount are.
func (l *loop) drainReport() *agentproto.StepsReport {
	v, order := &l.volumes, l.volumeOrder()
	report := l.stepsReport(&l.drain, l.orders().Drain, l.work.Drain)
	switch {
	case !order.Unmount || len(order.Volumes) == 0:
	case !v.done.Unmount || order.Detach != v.done.Detach:
		report.Done, report.Message = false, "unmounting the volumes"
	case v.report.Message != "":
		report.Done, report.Message, report.Failing = false, v.report.Message, true
	}
	return report
}
