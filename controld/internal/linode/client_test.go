package linode_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

var list = cloud.Call{Op: cloud.OpList, Tag: clusterTag, Page: 1}

func TestBadTokenFileOrURLIsOneClearError(t *testing.T) {
	f := newFixture(t, linodesim.Options{})
	for content, want := range map[string]string{
		" \r\n":                    "is empty",
		"production\nhunter2\n":    "only the token",
		strings.Repeat("a", 1<<20): "only the token",
	} {
		f.writeToken(content)
		_, err := linode.New(linode.Options{URL: f.url, TokenFile: f.tokenFile})
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !strings.Contains(got, f.tokenFile) || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want the file's name and %q", got, want)
		}
	}
	if _, err := linode.New(linode.Options{URL: "127.0.0.1:1"}); !strings.Contains(fmt.Sprint(err), "linode.url") {
		t.Errorf("a URL without a scheme gave %v", err)
	}
	if err := os.Remove(f.tokenFile); err != nil {
		t.Fatal(err)
	}
	f.fails(list, cloud.BadToken)
}

func TestTokenFileWorksHoweverItWasSaved(t *testing.T) {
	f := newFixture(t, linodesim.Options{Token: "abc"})
	for _, content := range []string{"abc", "# production\r\n\r\nabc\r\n", "\ufeffabc\r\n", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00"} {
		f.writeToken(content)
		f.succeeds(list)
	}
	if n := f.sim.Ledger().Count(linodesim.OpProfile); n != 1 {
		t.Errorf("asked for the profile of one token %d times", n)
	}
}

func TestTokenOfAnotherAccountSendsNoCall(t *testing.T) {
	f := newFixture(t, linodesim.Options{})
	call := create("web-1")
	call.Account = f.succeeds(list).Account
	f.sim.AddToken(linodesim.Credential{Token: "other", Account: "other", UserID: 7})
	f.writeToken("other")
	if got := f.fails(call, cloud.WrongAccount).Account; got != 7 || f.sim.Ledger().Count(linodesim.OpCreate) != 0 {
		t.Fatalf("account %d, calls %+v", got, f.sim.Ledger().Calls)
	}
	f.sim.AddToken(linodesim.Credential{Token: "rotated"})
	f.writeToken("rotated")
	f.succeeds(call)
}

func TestEnvironmentCannotRedirectTheClient(t *testing.T) {
	decoy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("reached the decoy") }))
	defer decoy.Close()
	t.Setenv("LINODE_URL", decoy.URL)
	t.Setenv("LINODE_API_VERSION", "v9")
	f := newFixture(t, linodesim.Options{})
	for _, suffix := range []string{"", "/", "/v4", "/v4/"} {
		f.connect(linode.Options{URL: f.url + suffix})
		f.succeeds(list)
	}
}

func TestConcurrentCallsKeepTheirConnections(t *testing.T) {
	var mu sync.Mutex
	peers := map[string]bool{}
	f := newWrappedFixture(t, linodesim.Options{Latency: time.Millisecond}, func(sim http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			peers[r.RemoteAddr] = true
			mu.Unlock()
			sim.ServeHTTP(w, r)
		})
	})
	var workers sync.WaitGroup
	for w := range 16 {
		workers.Go(func() {
			for i := range 10 {
				made := f.client.Do(t.Context(), create(fmt.Sprintf("web-%d-%d", w, i)))
				f.client.Do(t.Context(), cloud.Call{Op: cloud.OpDelete, InstanceID: made.Instance.ID})
			}
		})
	}
	workers.Wait()
	ledger := f.sim.Ledger()
	if len(ledger.Deletes) != 160 || len(ledger.Calls) != 323 || len(peers) > 48 {
		t.Errorf("%d deletes took %d requests over %d connections", len(ledger.Deletes), len(ledger.Calls), len(peers))
	}
}

func TestAVolumeIsDatedByTheLocalClock(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		f, earliest := newFixture(t, linodesim.Options{ClockSkew: skew}), time.Now().Add(-2*time.Second)
		f.succeeds(cloud.Call{Op: cloud.OpCreateVolume, Volume: cloud.Volume{Label: "data", Region: "us-ord", SizeGB: 10}})
		created := f.succeeds(cloud.Call{Op: cloud.OpListVolumes, Label: "data"}).Volumes[0].Created
		if created.Before(earliest) || time.Until(created) > 2*time.Second {
			t.Errorf("skew %v: a new volume is dated %v from now", skew, time.Until(created))
		}
	}
}

func TestRateResetIsOnTheLocalClock(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		limits := linodesim.Limits{Create: linodesim.Limit{Calls: 1, Window: time.Minute}}
		f := newFixture(t, linodesim.Options{ClockSkew: skew, Limits: limits})
		earliest := time.Now().Add(59 * time.Second)
		first, second := f.succeeds(create("web-1")).Rate, f.fails(create("web-2"), cloud.RateLimited).Rate
		latest := time.Now().Add(62 * time.Second)
		for _, rate := range []cloud.Rate{first, second} {
			if rate.Limit != 1 || rate.Remaining != 0 || rate.Reset.Before(earliest) || rate.Reset.After(latest) {
				t.Errorf("skew %v: got %+v, want a reset in a minute", skew, rate)
			}
		}
		if skew == 0 && first.Reset.Nanosecond() != 0 {
			t.Errorf("agreeing clocks, yet the reset was corrected to %v", first.Reset)
		}
		if rate := f.succeeds(list).Rate; rate.Limit != 0 {
			t.Errorf("no headers, yet %+v", rate)
		}
	}
}
