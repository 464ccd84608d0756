package linode

import (
	"net/http"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// longestWait keeps one absurd header from stopping all calls for good.
const longestWait = 15 * time.Minute

// readRate reads the rate headers of a response, whose clock is ahead by so much.
func readRate(resp *http.Response, ahead time.Duration, received time.Time) cloud.Rate {
	number := func(name string) (int, bool) {
		n, err := strconv.Atoi(resp.Header.Get(name))
		return n, err == nil && n >= 0
	}
	var rate cloud.Rate
	limit, hasLimit := number("X-RateLimit-Limit")
	remaining, hasRemaining := number("X-RateLimit-Remaining")
	if reset, hasReset := number("X-RateLimit-Reset"); hasLimit && hasRemaining && hasReset {
		local := time.Unix(int64(reset), 0).Add(-ahead)
		rate = cloud.Rate{Limit: limit, Remaining: remaining, Reset: local}
	}
	if resp.StatusCode == http.StatusTooManyRequests {
		if seconds, given := number("Retry-After"); given {
			if retry := received.Add(time.Duration(seconds) * time.Second); retry.After(rate.Reset) {
				rate.Reset = retry
			}
		}
	}
	if latest := received.Add(longestWait); rate.Reset.After(latest) {
		rate.Reset = latest
	}
	return rate
}

// skew is how far Linode's clock runs ahead of ours. The Date header is cut to
// whole seconds, so the estimate errs low, which makes waits err long.
func skew(header http.Header, sent, received time.Time) time.Duration {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil || (!date.After(received) && date.Add(time.Second).After(sent)) {
		return 0
	}
	return date.Sub(received)
}
