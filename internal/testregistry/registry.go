// Package testregistry runs a container registry in memory and on loopback, for tests.
package testregistry

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Registry ends with its test. The test's own changes are neither counted nor refused.
type Registry struct {
	*httptest.Server
	// Host starts the names of its images.
	Host string
	// Requests counts all requests, and Pulls those that GET a manifest.
	Requests, Pulls atomic.Int64
	// Status answers every request, unless it is zero.
	Status atomic.Int64
	// Password is demanded, unless it is nil.
	Password atomic.Pointer[string]

	t        testing.TB
	backDoor string
}

// Start serves by one of httptest's NewServer and NewTLSServer.
func Start(t testing.TB, serve func(http.Handler) *httptest.Server) *Registry {
	r, store := &Registry{t: t}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	backDoor := httptest.NewServer(store)
	r.Server = serve(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.Requests.Add(1); request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/manifests/") {
			r.Pulls.Add(1)
		}
		_, given, _ := request.BasicAuth()
		if status := r.Status.Load(); status != 0 {
			w.WriteHeader(int(status))
		} else if want := r.Password.Load(); want != nil && given != *want {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "wrong password "+given, http.StatusUnauthorized) // An error must not repeat this.
		} else {
			store.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(backDoor.Close)
	t.Cleanup(r.Close)
	r.Host, r.backDoor = r.Listener.Addr().String(), backDoor.Listener.Addr().String()
	return r
}

// Push stores a new image under a name such as shop:1, and returns its digest. With several architectures it is an index.
func (r *Registry) Push(image string, architectures ...string) string {
	r.t.Helper()
	var index oci.ImageIndex = empty.Index
	var pushed interface {
		remote.Taggable
		Digest() (oci.Hash, error)
	}
	for _, arch := range architectures {
		build, err := random.Image(16, 1)
		r.must(err)
		config, err := build.ConfigFile()
		r.must(err)
		config.OS, config.Architecture = "linux", arch
		build, err = mutate.ConfigFile(build, config)
		r.must(err)
		pushed, index = build, mutate.AppendManifests(index, mutate.IndexAddendum{Add: build, Descriptor: oci.Descriptor{Platform: config.Platform()}})
	}
	if len(architectures) > 1 {
		pushed = index
	}
	r.must(remote.Push(r.ref(image), pushed))
	digest, err := pushed.Digest()
	r.must(err)
	return digest.String()
}

// Delete removes a tag, or a digest given as shop@sha256:….
func (r *Registry) Delete(image string) {
	r.t.Helper()
	r.must(remote.Delete(r.ref(image)))
}

func (r *Registry) ref(image string) name.Reference {
	ref, err := name.ParseReference(r.backDoor + "/" + image)
	r.must(err)
	return ref
}

func (r *Registry) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}
