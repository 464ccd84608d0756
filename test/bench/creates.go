package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/linode/linodego/v2"
	"golang.org/x/sync/errgroup"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// concurrency equals the server's own limit on creates at once.
const concurrency = 16

// baseline is a bare linodego loop that makes creates and stores nothing. With
// a limit, it sends each window's worth as soon as that window opens.
func (b *bench) baseline(n int, options linodesim.Options) (float64, error) {
	sim := linodesim.New(options)
	defer sim.Close()
	server := httptest.NewServer(sim)
	defer server.Close()
	api, err := linodego.NewClient(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: concurrency}})
	if err != nil {
		return 0, err
	}
	api.SetBaseURL(server.URL).SetToken(linodesim.DefaultToken).SetRetryCount(0)

	var creates errgroup.Group
	creates.SetLimit(concurrency)
	start, limit := time.Now(), options.Limits.Create
	for i := range n {
		if limit.Calls > 0 && i > 0 && i%limit.Calls == 0 {
			if err := creates.Wait(); err != nil {
				return 0, err
			}
			opened := sim.Ledger().Creates[i-limit.Calls].Time
			time.Sleep(time.Until(opened.Add(limit.Window + time.Second).Truncate(time.Second)))
		}
		creates.Go(func() error {
			_, err := api.CreateInstance(b.ctx, linodego.InstanceCreateOptions{
				Label: fmt.Sprint("web-", i), Region: "us-ord", Type: "g6-nanode-1", Image: "linode/debian12", RootPass: "Baseline-" + rand.Text() + "1",
				InterfaceGeneration: linodego.GenerationLegacyConfig,
			})
			return err
		})
	}
	err = creates.Wait()
	return time.Since(start).Seconds(), err
}

// skeinCreates is the time from a scale-up to the last of its instances.
func (b *bench) skeinCreates(n int, options linodesim.Options) (float64, linodesim.Ledger) {
	options.Backend, options.BootTime = newLoad(b.ctx), time.Hour // As in the baseline, nothing boots.
	c := b.start(1, options)
	c.apply(0, "")
	start := time.Now()
	c.scale(n)
	b.await("the creates", 200*time.Millisecond, func() bool { return len(c.Linode.Ledger().Creates) >= n })
	ledger := c.Linode.Ledger()
	return ledger.Creates[n-1].Time.Sub(start).Seconds(), ledger
}

func unlimitedCreates(b *bench) {
	options := linodesim.Options{Latency: 50 * time.Millisecond}
	bare := must(b.baseline(1000, options))
	took, _ := b.skeinCreates(1000, options)
	b.note("0 → 1,000 instances at 50 ms a call", "%.1f s; baseline %.1f s", took, bare)
	b.atMost("0 → 1,000 instances, against the baseline", took/bare, 2, "%.2f×")
}

// limitedCreates mostly waits, so both sides run at once.
func limitedCreates(b *bench) {
	const n = 100
	options := linodesim.Options{Latency: 50 * time.Millisecond, Limits: linodesim.LinodeLimits()}
	var bare float64
	var baseline errgroup.Group
	baseline.Go(func() (err error) {
		bare, err = b.baseline(n, options)
		return err
	})
	took, ledger := b.skeinCreates(n, options)
	check(baseline.Wait())
	limit := options.Limits.Create
	b.note("0 → 100 under Linode's rate limit", "%.1f s; baseline %.1f s", took, bare)
	b.atMost("0 → 100 under the limit, against the baseline", took/bare, 1.05, "%.2f×")
	b.atMost("0 → 100 under the limit, against the least that it allows", took/(float64((n-1)/limit.Calls)*limit.Window.Seconds()), 1.25, "%.2f×")
	b.atMost("0 → 100 under the limit, answers with status 429", float64(ledger.RateLimited), 2, "%.0f")
}
