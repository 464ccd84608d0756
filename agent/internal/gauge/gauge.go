// Package gauge measures a machine's load for the autoscaler.
package gauge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

// Meter measures gauges.
type Meter struct {
	Commands command.Runner
	// Proc is where procfs is mounted.
	Proc string
}

// Watch measures every gauge once a period, until ctx ends.
func (m Meter) Watch(ctx context.Context, gauges []agentproto.Gauge, period time.Duration, tell func(agentproto.Samples)) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	before := make([]procfs.CPUStat, len(gauges))
	for i := range before {
		_, _ = m.cpu(&before[i]) // The first sample will say what is wrong.
	}
	for chans.Wait(ctx, tick.C) {
		samples := make([]agentproto.Sample, len(gauges))
		var measuring sync.WaitGroup
		for i, g := range gauges {
			measuring.Go(func() {
				value, err := m.measure(ctx, g, &before[i], max(period, time.Second))
				if samples[i] = (agentproto.Sample{ID: g.ID, Value: value}); err != nil {
					samples[i].Error = err.Error()
				}
			})
		}
		if measuring.Wait(); ctx.Err() == nil {
			tell(agentproto.Samples{List: samples})
		}
	}
}

func (m Meter) measure(ctx context.Context, g agentproto.Gauge, before *procfs.CPUStat, timeout time.Duration) (float64, error) {
	switch {
	case g.CPU:
		return m.cpu(before)
	case g.Memory:
		return m.memory()
	case len(g.Exec) > 0:
		return m.exec(ctx, g.Exec, timeout)
	}
	return 0, errors.New("this agent does not know that kind of metric; upgrade skein-agent")
}

// cpu returns the percentage of time since last that was not idle, and updates last.
// Stolen time counts as busy: the machine wanted it.
func (m Meter) cpu(last *procfs.CPUStat) (float64, error) {
	fs, err := procfs.NewFS(m.Proc)
	if err != nil {
		return 0, err
	}
	stat, err := fs.Stat()
	if err != nil {
		return 0, err
	}
	working := func(s procfs.CPUStat) float64 { return s.User + s.Nice + s.System + s.IRQ + s.SoftIRQ + s.Steal }
	now := stat.CPUTotal
	busy, idle := working(now)-working(*last), max(0, now.Idle+now.Iowait-last.Idle-last.Iowait)
	if *last = now; busy < 0 || busy+idle == 0 {
		return 0, errors.New("the kernel's counters of processor time did not advance")
	}
	return 100 * (busy / (busy + idle)), nil
}

// memory leaves out the caches that the kernel would give up.
func (m Meter) memory() (float64, error) {
	fs, err := procfs.NewFS(m.Proc)
	if err != nil {
		return 0, err
	}
	info, err := fs.Meminfo()
	if err != nil {
		return 0, err
	}
	if info.MemTotal == nil || info.MemAvailable == nil || *info.MemTotal == 0 {
		return 0, errors.New("meminfo lacks MemTotal or MemAvailable")
	}
	return 100 * (1 - float64(*info.MemAvailable)/float64(*info.MemTotal)), nil
}

// exec's errors leave the output out, since they are stored and every viewer reads them.
func (m Meter) exec(ctx context.Context, argv []string, timeout time.Duration) (float64, error) {
	ctx, cancel := command.WithTimeout(ctx, timeout)
	defer cancel()
	var printed string
	lines := 0
	err := m.Commands.Run(ctx, command.Command{Argv: argv, Probe: true, Stdout: func(line string) {
		if line = strings.TrimSpace(line); line != "" {
			printed, lines = line, lines+1
		}
	}})
	if failure, ok := errors.AsType[*command.Error](err); ok {
		err = failure.Cause
	}
	if err != nil {
		return 0, fmt.Errorf("the command failed: %w", err)
	}
	value, err := strconv.ParseFloat(printed, 64)
	if err != nil || lines != 1 || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, errors.New("the command did not print one number, such as 7 or 0.5, and nothing else")
	}
	return value, nil
}
