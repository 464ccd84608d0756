//go:build live

package linode_test

import (
	"cmp"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/internal/text"
)

func TestLiveAccount(t *testing.T) {
	tokenFile, narrowFile := os.Getenv("SKEIN_LIVE_TOKEN_FILE"), os.Getenv("SKEIN_LIVE_NARROW_TOKEN_FILE")
	if os.Getenv("SKEIN_LIVE") != "spend-money" || tokenFile == "" {
		t.Fatalf("this test pays for an hour of one NodeBalancer, two small volumes, a reserved address and at most %d Nanodes, about $0.12: "+
			"set SKEIN_LIVE=spend-money and SKEIN_LIVE_TOKEN_FILE to run it", mostInstances+1)
	}
	url := cmp.Or(os.Getenv("SKEIN_LIVE_URL"), "https://api.linode.com")
	client, err := linode.New(linode.Options{URL: url, TokenFile: tokenFile, UserAgent: "skein-live-test"})
	if err != nil {
		t.Fatal(err)
	}
	// Ctrl-C ends the test by way of its clean-up.
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	run := &trial{ctx: ctx, web: &http.Client{Timeout: time.Minute}, url: strings.TrimSuffix(strings.TrimRight(url, "/"), "/v4"), token: tokenIn(t, tokenFile)}
	run.domain = os.Getenv("SKEIN_LIVE_DOMAIN_ID")
	if narrowFile != "" {
		run.narrowToken = tokenIn(t, narrowFile)
	}

	l := lifecycle{client: client, poll: trialPoll, settle: trialPatience}
	if err := l.run(ctx); err != nil {
		t.Fatal(err)
	}
	t.Logf("instance %d (%s) was created, found and deleted as a server would", l.id, l.label)

	found, err := inquire(run)
	t.Log(report(t, found))
	if err != nil {
		t.Fatal(err)
	}
}

func tokenIn(t *testing.T, path string) string {
	raw, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines, err := text.Entries(raw)
	if err != nil || len(lines) != 1 {
		t.Fatalf("%s must hold only a token, on one line", path)
	}
	return lines[0]
}
