package registry

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
)

var (
	errNotLocal = errors.New("this server uses a simulator (linode.url is set), so it calls only registries on loopback or private addresses, and those in registries.plainHTTP")
	errPlain    = errors.New("it sent this server to a plain HTTP address that is not in registries.plainHTTP")
)

// reach judges every request, and so also each redirect and each token service that a registry names.
type reach struct {
	listed    []string
	localOnly bool
	next      http.RoundTripper
}

func (r reach) RoundTrip(request *http.Request) (*http.Response, error) {
	switch to := request.URL; {
	case slices.Contains(r.listed, to.Host):
	case r.localOnly && !local(to.Hostname()):
		return nil, errNotLocal
	case to.Scheme != "https" && !plainByDefault(to.Host):
		return nil, errPlain
	}
	return r.next.RoundTrip(request)
}

// local goes by the name alone, since to resolve it would be a call too.
func local(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && (addr.IsLoopback() || addr.IsPrivate())
}

func plainByDefault(host string) bool {
	registry, err := name.NewRegistry(host)
	return err == nil && registry.Scheme() == "http"
}
