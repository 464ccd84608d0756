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
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/backoff"
)

const (
	// A device that is on its way is looked for again after devicePoll, and then ever more slowly, up to slowestPoll.
	devicePoll, slowestPoll = 200 * time.Millisecond, 2 * time.Second
	// volumeRetry is the first wait after a failure. Later ones grow to a heartbeat.
	volumeRetry = time.Second
)

// volumes is the state of the slot's volumes.
type volumes struct {
	keeper *volume.Keeper
	busy   bool
	// report is what the pass that ended at doneAt made of done.
	done   volume.Order
	doneAt time.Time
	report agentproto.SlotReport
	// repeats counts the passes in a row that had that order and fared alike, and rest is the wait after the last.
	repeats int
	rest    time.Duration
}

func (v *volumes) note(order volume.Order, report agentproto.SlotReport, heartbeat time.Duration) {
	alike := report.Failing == v.report.Failing && (report.Message == "") == (v.report.Message == "")
	if v.repeats++; !alike || !reflect.DeepEqual(order, v.done) {
		v.repeats = 1
	}
	v.busy, v.done, v.doneAt, v.report, v.rest = false, order, time.Now(), report, heartbeat
	if report.Failing {
		v.rest = backoff.Delay(v.repeats, volumeRetry, heartbeat)
	} else if report.Message != "" {
		v.rest = backoff.Delay(v.repeats, devicePoll, slowestPoll)
	}
}

func (v *volumes) unchecked() bool { return v.busy && v.doneAt.IsZero() }

func slotVariables(slot *agentproto.Slot) map[string]string {
	if slot == nil {
		return nil
	}
	variables := map[string]string{"skein_slot": slot.Name, "skein_ordinal": strconv.Itoa(slot.Ordinal)}
	located, _ := volume.Locate(slot.Volumes)
	for _, v := range located {
		variables["skein_volume_"+strings.ReplaceAll(v.Name, "-", "_")] = v.Device
	}
	return variables
}

// volumeOrder is what is to be done to the volumes now.
func (l *loop) volumeOrder() (o volume.Order) {
	if orders := l.orders(); orders.Slot != nil {
		drained := orders.Drain != nil && finished(orders.Drain, l.work.Drain) && !l.app.Started() && !l.wipeOutstanding()
		o.Volumes, _ = volume.Locate(orders.Slot.Volumes)
		o.Unmount, o.Detach = drained && orders.Slot.Unmount, drained && orders.Slot.Detach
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
		// An operator may be at work on a machine in standby.
		leftAlone := v.report.Message == "" && l.orders().Drain != nil && !order.Unmount
		if leftAlone || !l.due(v.doneAt.Add(v.rest), now) {
			return
		}
	}
	// An overlay would keep the filesystem in use. The run starts again afterwards.
	if r := &l.runs; order.Unmount && !v.done.Unmount && l.Overlay && (r.active == dryRunning || r.active == checkingDrift) {
		r.cancel()
		return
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
			v.note(order, report, l.store.Get().Heartbeat())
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
	_, report.Moved = volume.Locate(l.orders().Slot.Volumes)
	report.Unseen = l.Confine == "" && system.IsService() && volume.Unseen(order.Volumes) // A sandbox has no devices.
	return &report
}

// drainReport acknowledges a drain only once the application has stopped, the Secrets that it is to wipe are gone, and the volumes that it is to unmount are.
func (l *loop) drainReport() *agentproto.StepsReport {
	v, order := &l.volumes, l.volumeOrder()
	report := l.stepsReport(&l.drain, l.orders().Drain, l.work.Drain)
	appInTheWay := report != nil && report.Done && (l.app.Started() || l.app.busy || l.wipeOutstanding() && l.app.Spec != nil)
	switch {
	case appInTheWay && l.app.failure != nil:
		report.Done, report.Message, report.Failing = false, l.problem(l.app.failure), true
	case appInTheWay:
		report.Done, report.Message = false, "stopping the application"
	case report != nil && report.Done && l.wipeOutstanding():
		report.Done, report.Message = false, "removing the Secrets' files"
	case !order.Unmount || len(order.Volumes) == 0:
	case !v.done.Unmount || order.Detach != v.done.Detach:
		report.Done, report.Message = false, "unmounting the volumes"
	case v.report.Message != "":
		report.Done, report.Message, report.Failing = false, v.report.Message, true
	}
	return report
}
