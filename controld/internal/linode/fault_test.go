package linode_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

func TestLyingCreateIsUnknownAndFoundByLabel(t *testing.T) {
	underBothAnswers(t, func(f *fixture) {
		f.sim.Inject(linodesim.Fault{Kind: linodesim.Lying, Count: 6})
		for i := range 6 {
			label := fmt.Sprintf("web-%d", i)
			f.fails(create(label), cloud.Outage)
			if found := f.succeeds(cloud.Call{Op: cloud.OpFind, Label: label}).Instances; len(found) != 1 {
				f.Fatalf("found %v", found)
			}
		}
		if n := f.sim.Ledger().Count(linodesim.OpCreate); n != 6 {
			f.Errorf("6 creates took %d requests", n)
		}
		f.fails(create("web-0"), cloud.LabelTaken)
	})
}

func TestRefusalsAreToldApart(t *testing.T) {
	underBothAnswers(t, func(f *fixture) {
		for kind, want := range map[linodesim.Kind]cloud.Fault{
			linodesim.NoCapacity:   cloud.NoCapacity,
			linodesim.AccountLimit: cloud.AccountLimit,
			linodesim.Unauthorized: cloud.BadToken,
			linodesim.Throttled:    cloud.RateLimited,
			linodesim.Outage:       cloud.Outage,
		} {
			f.sim.Inject(linodesim.Fault{Kind: kind, Op: linodesim.OpCreate, Count: 1})
			f.fails(create("web-1"), want)
		}
		bad := f.fails(create("web-1", func(s *cloud.CreateSpec) { s.Region = "nowhere" }), cloud.Invalid)
		if bad.Err.Reason != "region: region is not valid" {
			f.Errorf("reason %q", bad.Err.Reason)
		}
		f.sim.AddToken(linodesim.Credential{Token: linodesim.DefaultToken, Scopes: []string{"linodes:read_only"}})
		f.fails(create("web-1"), cloud.MissingScope)
		f.sim.AddToken(linodesim.Credential{Token: linodesim.DefaultToken, Restricted: true})
		f.fails(create("web-1"), cloud.MissingScope)
	})
}

func TestEmptyServerErrorIsNeverSuccess(t *testing.T) {
	f := newFixture(t, linodesim.Options{})
	id := f.succeeds(create("web-1")).Instance.ID
	f.sim.Inject(linodesim.Fault{Kind: linodesim.ServerError})
	f.fails(list, cloud.Outage)
	f.fails(cloud.Call{Op: cloud.OpDelete, InstanceID: id}, cloud.Outage)
}

func TestHungCallTimesOutAsUnknown(t *testing.T) {
	f := newFixture(t, linodesim.Options{})
	f.connect(linode.Options{URL: f.url, Timeout: time.Second})
	f.sim.Inject(linodesim.Fault{Kind: linodesim.Hang, Op: linodesim.OpCreate})
	f.fails(create("web-1"), cloud.Outage)
}

func TestCallThatNeverLeftIsUnreachable(t *testing.T) {
	f := newFixture(t, linodesim.Options{})
	f.sim.Inject(linodesim.Fault{Kind: linodesim.Outage, Op: linodesim.OpProfile, Count: 1})
	f.fails(create("web-1"), cloud.Unreachable)

	server := httptest.NewUnstartedServer(f.sim)
	server.Config.SetKeepAlivesEnabled(false)
	server.Start()
	f.connect(linode.Options{URL: server.URL})
	f.succeeds(list)
	server.Close()
	f.fails(create("web-1"), cloud.Unreachable)
}

// answering replaces the simulator's answer to one path.
func answering(t *testing.T, path string, status int, body string) *fixture {
	return newWrappedFixture(t, linodesim.Options{}, func(sim http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/", sim)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "30")
			w.WriteHeader(status)
			_, _ = fmt.Fprint(w, body)
		})
		return mux
	})
}

func TestOnlyLinodesOwn404MeansGone(t *testing.T) {
	get := cloud.Call{Op: cloud.OpGet, InstanceID: 5}
	newFixture(t, linodesim.Options{}).fails(get, cloud.NotFound)
	answering(t, "/v4/linode/instances/5", 404, "<html>no route</html>").fails(get, cloud.Outage)
	answering(t, "/v4/profile", 404, `{"errors":[{"reason":"Not found"}]}`).fails(get, cloud.Unreachable)
}

func TestRetryAfterAloneSetsTheReset(t *testing.T) {
	earliest := time.Now().Add(30 * time.Second)
	if rate := answering(t, "/v4/linode/instances", 429, "").fails(list, cloud.RateLimited).Rate; rate.Reset.Before(earliest) {
		t.Errorf("got %+v", rate)
	}
}

func TestReasonIsShortCleanAndSecretFree(t *testing.T) {
	body := `{"errors":[{"reason":"a\n\u001b[2J ` + linodesim.DefaultToken + strings.Repeat(" b", 1000) + `"}]}`
	reason := answering(t, "/v4/linode/instances", 400, body).fails(list, cloud.Invalid).Err.Reason
	if len(reason) > 400 || strings.ContainsAny(reason, "\n\x1b") || strings.Contains(reason, linodesim.DefaultToken) {
		t.Errorf("got %q", reason)
	}
}
