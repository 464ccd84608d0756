package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/autoscale"
	"github.com/skein-fleet/skein/internal/replay"
	"github.com/skein-fleet/skein/internal/text"
	"github.com/skein-fleet/skein/internal/window"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type replayOptions struct {
	manifestFlags
	trace, zone, name string
	column            string
	boot              duration
	price             float64
}

func (a *app) autoscale() *cobra.Command {
	o := replayOptions{boot: duration{v1.Duration(3 * time.Minute)}}
	cmd := newCommand("replay -f MANIFEST --trace FILE", `Show what the autoscaler would have done with a recorded load

It needs no server, and runs the servers' own decisions. The trace is a CSV of
timestamp,value. A value is the fleet-wide total of the manifest's first metric,
and holds until the next row. The fleet starts with min machines ready. It
prints the cost, the time spent short of machines, and a chart.`, `
  skein autoscale replay -f web.yaml --trace requests.csv
  skein autoscale replay -f web.yaml --trace requests.csv --boot 5m --price 12 -o json`, between(0, 0), func(ctx context.Context, _ []string) error {
		result, err := interruptible(ctx, func() (view.Replay, error) { return a.replay(ctx, o) })
		if err != nil {
			return err
		}
		return a.show(result, func() { result.Draw(a.out) })
	})
	flags := cmd.Flags()
	o.addTo(cmd)
	flags.StringVar(&o.trace, "trace", "", "the CSV `file` of timestamp,value")
	flags.StringVar(&o.column, "column", "", "if the trace has several series: the `name` of one, or its column's number")
	flags.StringVar(&o.name, "fleet", "", "the `name` of the fleet, if several are autoscaled")
	flags.StringVar(&o.zone, "time-zone", "UTC", "the `zone` of the trace's times that name none")
	flags.Var(&o.boot, "boot", "how long a new machine takes to become ready")
	flags.Float64Var(&o.price, "price", 0, "a machine's monthly price in `dollars`, for the cost and for maxMonthlyCost")
	return group("autoscale", "Try an autoscaling policy on a recorded load", `
  skein autoscale replay -f web.yaml --trace requests.csv`, a.reading(cmd))
}

func (a *app) replay(ctx context.Context, o replayOptions) (result view.Replay, err error) {
	if len(o.files) == 0 || o.trace == "" {
		return result, errors.New("give a manifest with -f, and a CSV of timestamp,value with --trace")
	}
	if !(o.price >= 0 && o.price < 1e9) {
		return result, errors.New("--price must be a machine's monthly price in dollars, such as 12")
	}
	owner, err := a.autoscaledFleet(ctx, o)
	if err != nil {
		return result, err
	}
	trace, err := readTrace(o)
	if err != nil {
		return result, err
	}
	spec := v1.AutoscaleOf(owner)
	if spec.MaxMonthlyCost != nil && o.price == 0 {
		a.warn("maxMonthlyCost is left out, since only a server knows Linode's prices; give one with --price")
	}
	if len(spec.Metrics) > 1 {
		a.warn("the trace stands for " + autoscale.Name(spec.Metrics, 0) + "; the other metrics are left out")
	}
	if gaps := trace.Gaps(); len(gaps) > 0 {
		a.warn(fmt.Sprintf("%s: line %d has no value, which counts as a missing metric (%s in all)", o.trace, gaps[0], view.Count(len(gaps), "such row")))
	}
	lives := replay.Run(replay.Setup{Spec: owner.RolloutSpec(), Boot: o.boot.Std(), Monthly: o.price}, trace)
	return view.NewReplay(v1.RefOf(owner), trace, autoscale.Target(spec.Metrics[0]), lives, o.price), nil
}

func (a *app) autoscaledFleet(ctx context.Context, o replayOptions) (v1.Owner, error) {
	set, err := a.readManifests(ctx, o.manifestFlags)
	if err != nil {
		return nil, err
	}
	var fleets []v1.Owner
	var names []string
	for _, d := range set.Documents {
		if owner, ok := d.Object.(v1.Owner); ok && v1.AutoscaleOf(owner) != nil && len(v1.AutoscaleOf(owner).Metrics) > 0 {
			fleets, names = append(fleets, owner), append(names, v1.RefOf(owner).String())
		}
	}
	fleets = slices.DeleteFunc(fleets, func(f v1.Owner) bool { return o.name != "" && o.name != f.GetName() && o.name != v1.RefOf(f).String() })
	switch {
	case len(names) == 0:
		return nil, errors.New("no deployment or pool in the manifests has spec.autoscale.metrics; add the metric that the trace records")
	case len(fleets) != 1:
		return nil, fmt.Errorf("choose one fleet with --fleet: %s", text.Names(names, 10))
	}
	return fleets[0], nil
}

func readTrace(o replayOptions) (replay.Trace, error) {
	zone, err := window.Zone(o.zone)
	if err != nil {
		return nil, fmt.Errorf("--time-zone %q %w", o.zone, err)
	}
	file, err := os.Open(o.trace)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	trace, err := replay.Read(file, zone, o.column)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.trace, err)
	}
	return trace, nil
}

// refreshAutoscale replaces stored readings, which may be an hour old, with the leader's. Without a leader they stay.
func (a *app) refreshAutoscale(ctx context.Context, objects ...v1.Object) {
	stored := map[v1.Ref]*v1.OwnerStatus{}
	for _, o := range objects {
		if owner, ok := o.(v1.Owner); ok && v1.AutoscaleOf(owner) != nil {
			stored[v1.RefOf(o)] = owner.OwnerStatus()
		}
	}
	if len(stored) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	live, _ := a.client.Autoscale(ctx) // Each reading shows its age.
	for _, f := range live {
		if status := stored[f.Ref]; status != nil {
			status.Autoscale = &f.AutoscaleStatus
		}
	}
}
