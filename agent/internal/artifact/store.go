// Package artifact keeps on the machine's disk the programs and images that applications run from.
//
// It removes only what it fetched, and stops fetching before the disk is full.
// What is on the disk needs neither a server nor a registry.
package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/config"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// sharedFolder holds the programs where systemd runs them, since their user cannot enter the state folder.
const sharedFolder = "/var/lib/skein-app"

// Store is one machine's artifacts, for one caller at a time.
type Store struct {
	site     launch.Site
	folder   string
	programs config.Programs
	images   images
}

// New returns the store of the agent with this state folder.
func New(site launch.Site, stateDir string, fetch func(context.Context, string, func(io.Reader) error) error, log *output.Log) *Store {
	folder := filepath.Join(stateDir, "programs")
	if site.Agent != "" {
		folder = sharedFolder
	}
	return &Store{site: site, folder: folder, programs: config.NewPrograms(folder, fetch, log), images: images(filepath.Join(stateDir, "images"))}
}

// List returns the digests of all that has been fetched, in whole or in part.
func (s *Store) List() []string { return append(s.programs.List(), s.images.list()...) }

// Refusal is a failure that trying again at once would not cure.
type Refusal struct{ error }

// Get returns an artifact, which it fetches unless it is on the disk and sound.
func (s *Store) Get(ctx context.Context, commands command.Runner, a agentproto.Artifact) (launch.Source, error) {
	switch {
	case !bundle.ValidDigest(a.Digest):
		return launch.Source{}, Refusal{fmt.Errorf("%q is not a SHA-256 digest", a.Digest)}
	case a.Repository == "":
		dir, err := s.program(ctx, commands, a.Digest)
		return launch.Source{Digest: a.Digest, Dir: dir}, err
	case s.site.Confine != "":
		return launch.Source{}, Refusal{errors.New("the sandbox runs no containers; to try the application in it, give app.bundle and app.command in place of app.image")}
	case s.site.Agent == "":
		return launch.Source{}, Refusal{errors.New("a container needs a machine with systemd, on which the agent runs as root; give app.bundle in place of app.image")}
	}
	return s.images.get(ctx, commands, a)
}

func (s *Store) program(ctx context.Context, commands command.Runner, digest string) (dir string, err error) {
	if err := os.MkdirAll(s.folder, 0o750); err != nil {
		return "", err
	}
	if s.site.Agent != "" {
		account, err := launch.EnsureAccount(ctx, commands)
		if err != nil {
			return "", err
		}
		if err := os.Chown(s.folder, 0, int(account.Gid)); err != nil {
			return "", err
		}
	}
	ensure := func(ctx context.Context) (err error) {
		dir, err = s.programs.Ensure(ctx, digest)
		return err
	}
	if slices.Contains(s.programs.List(), digest) {
		err = ensure(ctx)
	} else {
		err = withRoom(ctx, ensure, s.folder)
	}
	return dir, err
}

// Remove takes an artifact off the disk.
func (s *Store) Remove(ctx context.Context, commands command.Runner, digest string) error {
	switch {
	case slices.Contains(s.images.list(), digest):
		return s.images.remove(ctx, commands, digest)
	case bundle.ValidDigest(digest):
		return s.programs.Remove(digest)
	}
	return nil
}
