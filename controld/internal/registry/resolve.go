package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/skein-fleet/skein/internal/text"
)

// Question asks what an image's name means now.
type Question struct {
	Image
	// Had is the digest that this very name gave before, if any.
	Had string
}

// Answer has a digest, perhaps with a warning, or else a refusal with its cause and the next step.
type Answer struct{ Digest, Warning, Refusal string }

// Resolve answers every question, within a few seconds.
func (c *Client) Resolve(ctx context.Context, questions []Question) map[Question]*Answer {
	return askAll(ctx, questions, c.resolve)
}

func (c *Client) resolve(ctx context.Context, q Question) Answer {
	refuse := func(format string, args ...any) Answer { return Answer{Refusal: fmt.Sprintf(format, args...)} }
	puller, ref, err := c.open(q.Image)
	if err != nil {
		return refuse("%s is not an image's name; write one such as ghcr.io/acme/shop:1.4.2", q.Name)
	}
	digest, builds, err := c.inspect(ctx, puller, ref, q.Had)
	f, cause := faultOf(err)
	if f == absent && q.Had != "" {
		_, err = puller.Head(ctx, ref.Context().Digest(q.Had))
		if f, cause = faultOf(err); f == none {
			return Answer{Digest: q.Had, Warning: fmt.Sprintf("the tag of %s has left its registry, so it keeps the digest %s, which is still there; tag that again, or a clean-up may delete it", q.Name, q.Had)}
		}
	}
	switch host := ref.Context().RegistryStr(); {
	case f == barred:
		return refuse("%s was not looked up: %s; use another registry", q.Name, cause)
	case f == unreachable && q.Had != "":
		return Answer{Digest: q.Had, Warning: fmt.Sprintf("%s keeps the digest %s, because the registry %s cannot be asked: %s", q.Name, q.Had, host, cause)}
	case f == unreachable:
		return refuse("%s has no digest yet, and the registry %s cannot be asked: %s; check the name, and apply again when the registry answers", q.Name, host, cause)
	case f == absent:
		return refuse("%s does not exist in the registry %s; check the name and the tag, or push the image first", q.Name, host)
	case f == denied && q.Secret == "":
		return refuse("the registry %s denies access to %s, and no pullSecret was given; check the name, and if the image is private, name a Secret with its username and password in app.pullSecret", host, q.Name)
	case f == denied:
		return refuse("the registry %s denies access to %s with the pullSecret secret/%s; check the name, the Secret's username and password, and that they may pull this image", host, q.Name, q.Secret)
	case digest == q.Had, slices.Contains(builds, c.platform()):
		return Answer{Digest: digest}
	case len(builds) == 0:
		return refuse("%s is not a container image that podman can run; check the name", q.Name)
	}
	return refuse("%s has no build for the machines, which are %s, but only for %s; build it with --platform %[2]s", q.Name, c.platform(), text.Line(strings.Join(builds, ", "), 200))
}

func (c *Client) platform() string { return "linux/" + c.arch }

// inspect returns the digest that a name means, and its platforms unless that digest is known.
func (c *Client) inspect(ctx context.Context, puller *remote.Puller, ref name.Reference, known string) (digest string, builds []string, err error) {
	if known != "" { // Docker Hub counts a GET as a pull, but not a HEAD.
		if head, err := puller.Head(ctx, ref); err == nil && head.Digest.String() == known {
			return known, nil, nil
		} else if err != nil && !lacksHeaders(err) {
			return "", nil, err
		}
	}
	found, err := puller.Get(ctx, ref)
	if err != nil {
		return "", nil, err
	}
	platforms, err := c.platformsOf(found)
	for _, p := range platforms {
		if p.OS != "" && p.OS != "unknown" { // An attestation is listed as unknown.
			builds = append(builds, p.OS+"/"+p.Architecture)
		}
	}
	slices.Sort(builds)
	return found.Digest.String(), slices.Compact(builds), err
}

// lacksHeaders reports whether a HEAD failed though it was answered with success, as an old registry's does.
func lacksHeaders(err error) bool {
	_, refused := errors.AsType[*transport.Error](err)
	_, unanswered := errors.AsType[*url.Error](err)
	return !refused && !unanswered
}

func (c *Client) platformsOf(found *remote.Descriptor) (platforms []oci.Platform, err error) {
	switch {
	case found.MediaType.IsIndex():
		index, err := oci.ParseIndexManifest(bytes.NewReader(found.Manifest))
		if err != nil {
			return nil, err
		}
		for _, m := range index.Manifests {
			if m.Platform == nil { // Podman takes such an entry on any machine.
				m.Platform = &oci.Platform{OS: "linux", Architecture: c.arch}
			}
			platforms = append(platforms, *m.Platform)
		}
	case found.MediaType.IsImage():
		image, err := found.Image()
		if err != nil {
			return nil, err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, oci.Platform{OS: config.OS, Architecture: config.Architecture})
	}
	return platforms, nil
}
