package registry

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/testregistry"
)

// newClient calls nothing public, but has Linode's architecture.
func newClient(t *testing.T, opts Options) *Client {
	opts.Simulated = true
	c, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	c.arch = "amd64"
	return c
}

// expect takes a part of the warning or the refusal. Without a digest, it must be a refusal.
func expect(t *testing.T, c *Client, q Question, digest, words string) {
	t.Helper()
	got := *c.Resolve(t.Context(), []Question{q})[q]
	said := got.Warning + got.Refusal
	if got.Digest != digest || (got.Refusal == "") == (digest == "") || (said == "") != (words == "") || !strings.Contains(said, words) || strings.Contains(said, "hunter") {
		t.Errorf("%s: got %+v, want %q and %q", q.Name, got, digest, words)
	}
}

func TestATagGivesTheDigestOfWhatTheMachinesCanRun(t *testing.T) {
	r, c := testregistry.Start(t, httptest.NewServer), newClient(t, Options{})
	ask := func(image string) Question { return Question{Image: Image{Name: r.Host + "/" + image}} }
	single, index := r.Push("shop:single", "amd64"), r.Push("shop:index", "arm64", "amd64")
	r.Push("shop:mac", "arm64")
	r.Push("shop:others", "arm64", "s390x")
	expect(t, c, ask("shop:single"), single, "")
	expect(t, c, ask("shop:index"), index, "")
	expect(t, c, ask("shop:single@"+index), index, "")
	expect(t, c, ask("shop:mac"), "", "only for linux/arm64; build it with --platform linux/amd64")
	expect(t, c, ask("shop:others"), "", "only for linux/arm64, linux/s390x;")
	expect(t, c, ask("shop:typo"), "", "does not exist")
	expect(t, c, ask("shpo:single"), "", "does not exist")
}

func TestAnUnchangedTagCostsNoPullAndOutlivesItsRegistry(t *testing.T) {
	r, c := testregistry.Start(t, httptest.NewServer), newClient(t, Options{})
	fresh := Question{Image: Image{Name: r.Host + "/shop:1"}}
	known := Question{Image: fresh.Image, Had: r.Push("shop:1", "amd64")}
	if expect(t, c, known, known.Had, ""); r.Pulls.Load() != 0 {
		t.Error("an unchanged tag was pulled")
	}
	moved := r.Push("shop:1", "amd64")
	if got := c.Resolve(t.Context(), []Question{known, known}); got[known].Digest != moved || r.Pulls.Load() != 1 {
		t.Errorf("got %+v in %d pulls, want %s in one", got[known], r.Pulls.Load(), moved)
	}
	for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusNotFound} {
		r.Status.Store(int64(status))
		expect(t, c, known, known.Had, http.StatusText(status))
		expect(t, c, fresh, "", http.StatusText(status))
	}
	r.Status.Store(0)
	r.Delete("shop:1")
	expect(t, c, known, known.Had, "has left its registry")
	r.Delete("shop@" + known.Had)
	expect(t, c, known, "", "does not exist")
	r.Close()
	expect(t, c, known, known.Had, "connection refused")
	expect(t, c, fresh, "", "connection refused")
}

func TestADenialSaysWhetherAPullSecretWasGiven(t *testing.T) {
	r, c := testregistry.Start(t, httptest.NewServer), newClient(t, Options{})
	digest, image := r.Push("shop:1", "amd64"), r.Host+"/shop:1"
	r.Password.Store(new("hunter2"))
	with := func(password string) Question {
		return Question{Image: Named(image, "pull", &agentproto.Login{Username: "ci", Password: password})}
	}
	expect(t, c, with("hunter2"), digest, "")
	expect(t, c, with("hunter3"), "", "with the pullSecret secret/pull")

	// The host's own login is not used.
	docker := t.TempDir()
	t.Setenv("DOCKER_CONFIG", docker)
	if err := os.WriteFile(filepath.Join(docker, "config.json"), []byte(`{"auths": {"`+r.Host+`": {"username": "ci", "password": "hunter2"}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, c, Question{Image: Image{Name: image}}, "", "no pullSecret was given")
}

func TestAPrivateCAIsTrustedOnceItIsNamed(t *testing.T) {
	r, file := testregistry.Start(t, httptest.NewTLSServer), filepath.Join(t.TempDir(), "ca.pem")
	digest, q := r.Push("shop:1", "amd64"), Question{Image: Image{Name: r.Host + "/shop:1"}}
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, newClient(t, Options{}), q, "", "see registries.caFile")
	expect(t, newClient(t, Options{CAFile: file}), q, digest, "")
}

func TestPlainHTTPIsUsedOnceItIsListed(t *testing.T) {
	r := testregistry.Start(t, func(h http.Handler) *httptest.Server {
		listener, err := net.Listen("tcp", "127.0.0.2:0") // Only 127.0.0.1 is plain by default.
		if err != nil {
			t.Skip(err)
		}
		s := &httptest.Server{Listener: listener, Config: &http.Server{Handler: h}}
		s.Start()
		return s
	})
	digest, q := r.Push("shop:1", "amd64"), Question{Image: Image{Name: r.Host + "/shop:1"}}
	expect(t, newClient(t, Options{}), q, "", "see registries.plainHTTP")
	expect(t, newClient(t, Options{PlainHTTP: []string{r.Host}}), q, digest, "")
}

func TestARegistryWithTokensAndNoDigestHeader(t *testing.T) {
	r := testregistry.Start(t, func(h http.Handler) *httptest.Server {
		return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			switch _, password, _ := request.BasicAuth(); {
			case request.URL.Path == "/token" && password == "hunter2":
				fmt.Fprint(w, `{"token": "ticket"}`)
			case request.Header.Get("Authorization") != "Bearer ticket":
				w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+request.Host+`/token"`)
				http.Error(w, password, http.StatusUnauthorized)
			case request.Method != http.MethodHead:
				h.ServeHTTP(w, request)
			}
		}))
	})
	digest := r.Push("shop:1", "amd64")
	with := func(password string) Question {
		return Question{Image: Named(r.Host+"/shop:1", "pull", &agentproto.Login{Username: "ci", Password: password}), Had: "sha256:0"}
	}
	expect(t, newClient(t, Options{}), with("hunter2"), digest, "")
	expect(t, newClient(t, Options{}), with("hunter3"), "", "denies access")
}

// nowhere stands for the network, so that a broken rule calls nobody.
type nowhere struct{}

var errPassed = errors.New("passed")

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) { return nil, errPassed }

func TestWhatMayBeCalled(t *testing.T) {
	for url, want := range map[string]struct{ real, simulated error }{
		"https://registry.example/v2/": {errPassed, errNotLocal},
		"http://registry.example/v2/":  {errPlain, errNotLocal},
		"https://192.0.2.7/v2/":        {errPassed, errNotLocal},
		"http://192.0.2.254:5000/v2/":  {errPassed, errPassed},
		"http://192.0.2.254:5001/v2/":  {errPlain, errNotLocal},
		"http://10.0.0.5:5000/v2/":     {errPassed, errPassed},
		"http://localhost:5000/v2/":    {errPassed, errPassed},
	} {
		for simulated, want := range map[bool]error{false: want.real, true: want.simulated} {
			r := reach{listed: []string{"192.0.2.254:5000"}, localOnly: simulated, next: nowhere{}}
			if _, err := r.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil)); !errors.Is(err, want) { //nolint:bodyclose // There is no answer.
				t.Errorf("%s, simulated %t: got %v, want %v", url, simulated, err, want)
			}
		}
	}
	c := newClient(t, Options{})
	c.reach.next = nowhere{}
	expect(t, c, Question{Image: Image{Name: "nginx"}, Had: "sha256:0"}, "", "uses a simulator")
}
