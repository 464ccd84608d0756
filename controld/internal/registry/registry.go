// Package registry owns a server's calls to container registries: what digest an
// image's name means, and whether a digest that a fleet runs can still be pulled.
//
// A login comes only from the caller, never from this host's Docker settings. No
// error repeats anything that a registry sent, so none can hold a password.
package registry

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"github.com/skein-fleet/skein/controld/internal/guard/outbound"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/imageref"
	"github.com/skein-fleet/skein/internal/version"
)

const (
	// patience is how long the registries have for all the questions of one request.
	patience = 10 * time.Second
	atOnce   = 16
)

// Options are a server's settings for registries.
type Options struct {
	// PlainHTTP lists the registries, beyond loopback and private addresses, that may be called without TLS.
	PlainHTTP []string
	// CAFile has certificates to trust beside the system's.
	CAFile string
	// Simulated is true if the machines are this computer's processes. No public registry is called then.
	Simulated bool
}

// Client asks registries about images.
type Client struct {
	reach reach
	// arch is the machines' architecture.
	arch string
}

// New fails only if the CA file cannot be used.
func New(opts Options) (*Client, error) {
	var roots *x509.CertPool
	if opts.CAFile != "" {
		pem, err := os.ReadFile(opts.CAFile)
		if err != nil {
			return nil, fmt.Errorf("registries.caFile: %w; name a file that this server can read", err)
		}
		system, _ := x509.SystemCertPool() // A host may have none.
		if roots = cmp.Or(system, x509.NewCertPool()); !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("registries.caFile: %s holds no certificate; give it one in PEM form", opts.CAFile)
		}
	}
	c := &Client{reach: reach{listed: opts.PlainHTTP, localOnly: opts.Simulated, next: outbound.NewTransport(roots)}, arch: "amd64"}
	if opts.Simulated {
		c.arch = runtime.GOARCH
	}
	return c, nil
}

// Image is a valid image's name, with what opens it.
type Image struct {
	Name string
	// Secret names the pullSecret that Login came from, if there is one.
	Secret string
	Login  agentproto.Login
}

// Named takes the login as package orders gives it.
func Named(image, secret string, login *agentproto.Login) Image {
	return Image{Name: image, Secret: secret, Login: *cmp.Or(login, &agentproto.Login{})}
}

// Host returns the registry in a valid image's name.
func Host(image string) string {
	ref, err := imageref.Parse(image)
	if err != nil {
		return ""
	}
	return ref.Context().RegistryStr()
}

// open returns a session that logs in once, and tries nothing twice.
func (c *Client) open(image Image) (*remote.Puller, name.Reference, error) {
	ref, err := imageref.Parse(image.Name)
	if err == nil && slices.Contains(c.reach.listed, ref.Context().RegistryStr()) {
		ref, err = name.ParseReference(image.Name, name.Insecure)
	}
	if err != nil {
		return nil, nil, err
	}
	login := authn.Anonymous
	if image.Secret != "" {
		login = &authn.Basic{Username: image.Login.Username, Password: image.Login.Password}
	}
	puller, err := remote.NewPuller(remote.WithTransport(c.reach), remote.WithAuth(login), remote.WithUserAgent("skein/"+version.String()),
		remote.WithRetryStatusCodes(), remote.WithRetryPredicate(func(error) bool { return false }))
	return puller, ref, err
}

// askAll asks each distinct question once, side by side.
func askAll[Q comparable, A any](ctx context.Context, questions []Q, ask func(context.Context, Q) A) map[Q]*A {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(atOnce)
	answers := map[Q]*A{}
	for _, q := range questions {
		if answers[q] == nil {
			answer := new(A)
			answers[q] = answer
			group.Go(func() error { *answer = ask(ctx, q); return nil })
		}
	}
	_ = group.Wait() // Failures are in the answers.
	return answers
}
