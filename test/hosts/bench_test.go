//go:build hosts && bench

package hosts

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"
)

// This file is `make bench-hosts`. It measures applications against their targets, and prints one table.

const (
	benchMachines = 3
	benchReleases = 5
)

const benchFleet = `
apiVersion: skein.dev/v1
kind: ConfigBundle
metadata: {name: shop}
spec: {engine: files, path: ./shop}
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: web}
spec:
  replicas: 3
  strategy: {soak: 0s, autoRollback: true}
  template:
    spec:
      providerSpec:
        value:
          region: us-ord
          type: g6-nanode-1
          image: linode/debian12
          privateIP: true
          nodeBalancers: [{id: 1234, configID: 5678, port: 8080, drainDelay: 0s}]
      app: {%s, port: 8080, health: /healthz}
`

// bench is one fleet behind a balancer, and what has been measured on it.
type bench struct {
	t      *testing.T
	ctl    *host
	hosts  []*host
	front  *balancer
	images *registry
	rows   []string

	mu sync.Mutex
	// left is when the first machine left the balancer, and back when the last returned.
	left, back time.Time
}

func (b *bench) note(measure, format string, args ...any) {
	b.rows = append(b.rows, fmt.Sprintf("%s\t\t%s\t", measure, fmt.Sprintf(format, args...)))
}

func (b *bench) judge(measure, unit string, value, target float64, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
		b.t.Fail()
	}
	b.rows = append(b.rows, fmt.Sprintf("%s\t"+unit+"\t"+unit+"\t%s", measure, target, value, verdict))
}

func (b *bench) atMost(measure, unit string, value, target float64) {
	b.judge(measure, unit, value, target, value <= target)
}

// median measures so many times, in seconds.
func median(times int, measure func(n int) time.Duration) float64 {
	var all []time.Duration
	for n := range times {
		all = append(all, measure(n))
	}
	slices.Sort(all)
	return all[times/2].Seconds()
}

func (h *host) timed(script string, args ...string) time.Duration {
	h.t.Helper()
	began := time.Now()
	h.run(script, args...)
	return time.Since(began)
}

// underRequests asks for the page without a pause, on two connections at a time, and counts.
func underRequests(front *balancer, work func()) (sent, failed int64) {
	var all, bad atomic.Int64
	var done atomic.Bool
	var visitors sync.WaitGroup
	for range 2 {
		visitors.Go(func() {
			for !done.Load() {
				all.Add(1)
				if _, err := front.fetchPage(); err != nil {
					bad.Add(1)
				}
			}
		})
	}
	defer func() {
		done.Store(true)
		visitors.Wait()
		sent, failed = all.Load(), bad.Load()
	}()
	work()
	return
}

func (b *bench) failsNoRequest(what string, work func()) {
	sent, failed := underRequests(b.front, work)
	b.atMost(fmt.Sprintf("Failed requests of %d, in %s", sent, what), "%.0f", float64(failed), 0)
}

// prepare makes a version, and the manifest that ships it. It returns the image, if it is one.
func (b *bench) prepare(kind, version string) (image string) {
	app := "bundle: shop, command: [./shop]"
	if kind == "container" {
		image, _ = b.images.push(version)
		app = fmt.Sprintf("image: %q", image)
	} else {
		b.ctl.write("shop/version", version)
	}
	b.ctl.write("web.yaml", fmt.Sprintf(benchFleet, app))
	return image
}

const shipAndWait = "skein apply -f web.yaml --wait"

func TestBenchApplications(t *testing.T) {
	linode, front := balancedCloud(t)
	b := &bench{t: t, ctl: linode.firstServer(), front: front, images: newRegistry(t, false)}
	front.changed = func(accepting int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.back = time.Now(); accepting < benchMachines && b.left.IsZero() {
			b.left = b.back
		}
	}
	defer func() {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintf(table, "MEASURE\tTARGET\tRESULT\t\n%s\n", strings.Join(b.rows, "\n"))
		_ = table.Flush()
	}()
	b.images.announce("10s", b.ctl)
	must(t, buildShop())
	b.ctl.run("mkdir shop; cp /packages/shop shop")
	b.prepare("program", "first")
	b.ctl.run(shipAndWait)
	b.hosts = linode.awaitHosts(benchMachines)
	ansible := newAnsible(b.ctl, b.hosts)
	for _, kind := range []string{"program", "container"} {
		b.note("A "+kind, "")
		b.prepare(kind, "0")
		b.ctl.run(shipAndWait)
		b.releases(kind, ansible)
		b.mishaps(kind)
		b.atRest(kind)
	}
}

func (b *bench) releases(kind string, ansible *ansible) {
	ansible.release(b.prepare(kind, "ansible-0"), "ansible-0")
	start, stop := ansible.startAndStop()
	var leads, turns []time.Duration
	var whole float64
	b.failsNoRequest(fmt.Sprint(benchReleases, " releases"), func() {
		whole = median(benchReleases, func(n int) time.Duration {
			b.prepare(kind, fmt.Sprint(n+1))
			for _, h := range b.hosts { // They remove what the last release made needless.
				h.await("for look in 1 2 3; do ! grep -qsx podman /proc/[0-9]*/comm || exit 1; sleep 0.02; done")
			}
			b.mu.Lock()
			b.left = time.Time{}
			b.mu.Unlock()
			began := time.Now()
			took := b.ctl.timed(shipAndWait)
			b.mu.Lock()
			defer b.mu.Unlock()
			leads = append(leads, b.left.Sub(began))
			turns = append(turns, b.back.Sub(b.left)/benchMachines)
			return took
		})
	})
	turn := median(len(turns), func(n int) time.Duration { return turns[n] })
	b.note("From the command's start until all have fetched, and the first machine leaves the balancer", "%.3f s", median(len(leads), func(n int) time.Duration { return leads[n] }))
	b.note("One machine's turn, from leaving the balancer to the next one's leaving", "%.3f s", turn)
	b.note("The application's start, and its stop, in a plain unit without Skein", "%.3f and %.3f s", start, stop)
	b.atMost("Skein's own time for each machine: the turn, less the start", "%.3f s", turn-start, 0.2)

	var byAnsible float64
	sent, failed := underRequests(ansible.front, func() {
		byAnsible = median(3, func(n int) time.Duration {
			version := fmt.Sprint("ansible-", n+1)
			return ansible.release(b.prepare(kind, version), version)
		})
	})
	b.note("A whole release with its fetch, by Skein and by Ansible", "%.2f and %.2f s", whole, byAnsible)
	b.note("Failed requests in Ansible's releases", "%d of %d", failed, sent)
	faster := (byAnsible - benchMachines*start) / (whole - benchMachines*start)
	b.judge("Skein is faster, with the starts left out of both", "%.1f times", faster, 10, faster >= 10)
	ansible.stop()
}

func (b *bench) mishaps(kind string) {
	b.failsNoRequest("an undo", func() { b.ctl.run("skein rollout undo deployment/web --wait") })
	b.prepare(kind, "bad")
	b.failsNoRequest("a bad release", func() {
		wantText(b.t, b.ctl.run(shipAndWait+" 2>&1 || true"), "this version is broken")
	})
	b.failsNoRequest("a reboot of each machine", func() { b.ctl.run("skein reboot deployment/web --wait") })
}

func (b *bench) atRest(kind string) {
	b.ctl.write("job.yaml", `{apiVersion: skein.dev/v1, kind: Job, metadata: {name: `+kind+`},
  spec: {fleet: web, command: [./shop, clock], schedule: {cron: "* * * * *"}}}`)
	b.ctl.run("skein apply -f job.yaml")
	// Asking meanwhile would take the cores that the job needs.
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute + 3*time.Second)))
	clock, err := strconv.ParseInt(b.ctl.await("skein logs job/"+kind+" | grep -oP 'clock=\\K[0-9]+'"), 10, 64)
	must(b.t, err)
	b.atMost("A job's command starts after its scheduled moment", "%.2f s", (time.Duration(clock) % time.Minute).Seconds(), 1)
	b.ctl.run("skein delete -f job.yaml")

	// The agents are those of a reboot. After a release they hold all that they ever need.
	b.prepare(kind, "last")
	b.ctl.run(shipAndWait)
	var largest float64
	for _, h := range b.hosts {
		kiB, err := strconv.ParseFloat(h.run("awk '/VmRSS/ {print $2}' /proc/"+h.property("skein-agent", "MainPID")+"/status"), 64)
		must(b.t, err)
		largest = max(largest, kiB/1024)
	}
	b.atMost("Idle agent beside the application, largest RSS", "%.1f MiB", largest, 20)
	if kind == "container" {
		b.note("The container's first process, memory of its own", "%s KiB", b.hosts[0].run(`awk '/RssAnon/ {print $2}' "$(dirname "$(grep -lx init /proc/[0-9]*/comm)")/status"`))
	}
}
