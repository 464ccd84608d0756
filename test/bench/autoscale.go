package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/internal/replay"
)

const (
	replayMin, replayMax = 2, 100
	replayBoot           = 180 // seconds
)

const replayManifest = `apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  autoscale: {min: %d, max: %d, predictive: %t, metrics: [{prometheus: {url: "http://127.0.0.1:9", query: load, perMachine: %g}}]}
  template: {spec: {providerSpec: {value: {region: us-ord, type: g6-standard-1, image: linode/debian12}}}}
`

// autoscaling replays public traces with the built command, and with a model of Kubernetes' HPA.
func autoscaling(b *bench) {
	folder := os.Getenv("SKEIN_REFERENCE_DIR")
	if folder == "" {
		b.note("Autoscaling against the HPA", "not run: SKEIN_REFERENCE_DIR is unset")
		return
	}
	slowest := 0.0
	for _, c := range []struct {
		name, file                  string
		predictive                  bool
		perMachine, cost, shortfall float64
	}{
		{"NASA", "nasa_http_1995_07.csv", false, 4.5, 0.65, 0.35},
		{"NASA, predictive", "nasa_http_1995_07.csv", true, 4.5, 0.80, 0.15},
		{"ELB", "elb_request_count_8c0756.csv", false, 4.8, 0.55, 0.40},
	} {
		path := filepath.Join(folder, "traces", c.file)
		cmd := exec.CommandContext(b.ctx, filepath.Join(*binDir, "skein"), "autoscale", "replay", "-f", "-", "--trace", path, "--boot", fmt.Sprint(replayBoot, "s"), "-o", "json")
		cmd.Stdin, cmd.Stderr = strings.NewReader(fmt.Sprintf(replayManifest, replayMin, replayMax, c.predictive, c.perMachine)), os.Stderr
		var out struct{ Machines []replay.Life }
		began := time.Now()
		check(json.Unmarshal(must(cmd.Output()), &out))
		slowest = max(slowest, time.Since(began).Seconds())

		trace := must(replay.Read(strings.NewReader(string(must(os.ReadFile(path)))), time.UTC, ""))
		ours, theirs := replay.Judge(trace, c.perMachine, out.Machines), replay.Judge(trace, c.perMachine, hpa(trace, c.perMachine))
		b.atMost(c.name+": cost against the HPA", float64(ours.BilledHours)/float64(theirs.BilledHours), c.cost, "%.3f×")
		b.atMost(c.name+": shortfall against the HPA", ours.ShortfallHours/theirs.ShortfallHours, c.shortfall, "%.3f×")
		b.note(c.name+": billed hours, and machine-hours short", "%d and %.0f; the HPA's, %d and %.0f", ours.BilledHours, ours.ShortfallHours, theirs.BilledHours, theirs.ShortfallHours)
	}
	b.atMost("Replaying two weeks, slowest case", slowest, 10, "%.1f s")
}

// hpa models Kubernetes' autoscaler on a fleet-wide AverageValue metric, with
// its default rules: a pass every 15 s, a tolerance of 10%, the greatest
// proposal of the last 300 s on the way down, and 4 pods or 100% a pass on the
// way up. The newest machine goes first.
func hpa(trace replay.Trace, target float64) []replay.Life {
	const pass, window = 15, 300
	var lives []replay.Life
	var held []int
	resize := func(size int, now, boot float64) {
		for len(held) < size {
			held, lives = append(held, len(lives)), append(lives, replay.Life{Created: now, Ready: now + boot})
		}
		for _, i := range held[size:] {
			lives[i].Deleted, lives[i].Ready = now, min(lives[i].Ready, now)
		}
		held = held[:size]
	}
	resize(replayMin, 0, 0)
	since := func(row int) float64 { return trace[row].At.Sub(trace[0].At).Seconds() }
	proposals, end := []int{replayMin}, since(len(trace)-1)
	for now, row := 0.0, 0; now < end; now += pass {
		for since(row+1) <= now {
			row++
		}
		size := len(held)
		proposal := size
		if ratio := trace[row].Value / target / float64(size); ratio < 0.9 || ratio > 1.1 {
			proposal = int(math.Ceil(trace[row].Value / target))
		}
		proposals = append(proposals[max(0, len(proposals)-window/pass+1):], proposal)
		wanted := min(max(size, proposal), slices.Max(proposals), max(size+4, 2*size))
		resize(min(max(wanted, replayMin), replayMax), now, replayBoot)
	}
	resize(0, end, 0)
	return lives
}
