package artifact

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/bundle"
)

const (
	// ownRepository holds Skein's tags, which keep an image from being taken for unused.
	ownRepository = "localhost/" + launch.Name
	// podmanFolder is where podman keeps images, unless it is told otherwise.
	podmanFolder = "/var/lib/containers"
	pullTimeout  = 30 * time.Minute
	// A record is named by its digest. One with sharedSuffix is of an image that the machine had already.
	sharedSuffix = ".shared"
)

// images is a folder with a file for each image that Skein has pulled, or begun to, which holds the name that it was pulled by.
type images string

func (i images) record(digest string) string {
	return filepath.Join(string(i), strings.TrimPrefix(digest, "sha256:"))
}

func (i images) list() (digests []string) {
	entries, _ := os.ReadDir(string(i)) // There is none before the first pull.
	for _, entry := range entries {
		if digest := "sha256:" + strings.TrimSuffix(entry.Name(), sharedSuffix); bundle.ValidDigest(digest) {
			digests = append(digests, digest)
		}
	}
	return digests
}

func tagOf(digest string) string { return ownRepository + ":" + strings.TrimPrefix(digest, "sha256:") }

// image is what podman says of one.
type image struct {
	ID       string
	RepoTags []string
	Config   struct{ Entrypoint, Cmd []string }
}

func inspect(ctx context.Context, commands command.Runner, name string) (image, error) {
	var said bytes.Buffer
	var found []image
	if err := commands.Run(ctx, command.Command{Argv: launch.Podman("image", "inspect", name), RawStdout: &said, Probe: true}); err != nil {
		return image{}, fmt.Errorf("podman image inspect: %w", err)
	}
	if err := json.Unmarshal(said.Bytes(), &found); err != nil || len(found) != 1 {
		return image{}, fmt.Errorf("`podman image inspect %s` does not describe one image", name)
	}
	return found[0], nil
}

func exists(ctx context.Context, commands command.Runner, name string) (bool, error) {
	err := podman(ctx, commands, "image", "exists", name)
	if command.Status(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

func podman(ctx context.Context, commands command.Runner, args ...string) error {
	if err := commands.Run(ctx, command.Command{Argv: launch.Podman(args...), Probe: true}); err != nil {
		return fmt.Errorf("podman %s: %w", args[0], err)
	}
	return nil
}

func (i images) get(ctx context.Context, commands command.Runner, a agentproto.Artifact) (launch.Source, error) {
	ctx, cancel := command.WithTimeout(ctx, pullTimeout)
	defer cancel()
	tag := tagOf(a.Digest)
	var found image
	var err error
	recorded := slices.Contains(i.list(), a.Digest)
	if recorded {
		found, err = inspect(ctx, commands, tag)
	}
	if !recorded || err != nil {
		found, err = i.add(ctx, commands, a, recorded)
	}
	return launch.Source{Digest: a.Digest, Image: tag, Default: slices.Concat(found.Config.Entrypoint, found.Config.Cmd)}, err
}

func (i images) add(ctx context.Context, commands command.Runner, a agentproto.Artifact, recorded bool) (image, error) {
	name, record := a.Repository+"@"+a.Digest, i.record(a.Digest)
	present, err := exists(ctx, commands, name)
	if err != nil {
		return image{}, err
	}
	if present {
		record += sharedSuffix
	}
	// The record comes first, so that an image is Skein's to remove even if the agent dies before it is tagged.
	if !recorded {
		if err := errors.Join(os.MkdirAll(string(i), 0o700), os.WriteFile(record, []byte(name), 0o600)); errors.Is(err, unix.ENOSPC) {
			return image{}, full(string(i))
		} else if err != nil {
			return image{}, err
		}
	}
	if !present {
		if err := withRoom(ctx, func(ctx context.Context) error { return i.pull(ctx, commands, a) }, podmanFolder, string(i)); err != nil {
			return image{}, fmt.Errorf("pull %s: %w", a.Repository, err)
		}
	}
	// A whole fleet waits for this, and most of podman's time is its own start.
	tagged := make(chan error)
	go func() { tagged <- podman(ctx, commands, "tag", name, tagOf(a.Digest)) }()
	found, err := inspect(ctx, commands, name)
	return found, cmp.Or(<-tagged, err)
}

func (i images) pull(ctx context.Context, commands command.Runner, a agentproto.Artifact) error {
	// A podman that is stopped leaves its downloads behind.
	downloads := filepath.Join(string(i), "downloads")
	if err := errors.Join(os.RemoveAll(downloads), os.Mkdir(downloads, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(downloads)
	argv := launch.Podman("pull", "--quiet")
	if a.Login != nil {
		const authFile = "/run/skein-agent-login.json"
		registry, _, _ := strings.Cut(a.Repository, "/")
		// The encoder writes bytes in base64, as the format wants them.
		logins, _ := json.Marshal(map[string]any{"auths": map[string]any{registry: map[string][]byte{"auth": []byte(a.Login.Username + ":" + a.Login.Password)}}})
		defer os.Remove(authFile)
		if err := os.WriteFile(authFile, logins, 0o600); err != nil {
			return err
		}
		argv = append(argv, "--authfile="+authFile)
	}
	// Only the last line has the cause. Those before it tell of retries, with their times.
	var last string
	err := commands.Run(ctx, command.Command{
		Argv: append(argv, a.Repository+"@"+a.Digest), Env: []string{"TMPDIR=" + downloads},
		Stdout: func(string) {}, Stderr: func(line string) { last = line },
	})
	if failure, ok := errors.AsType[*command.Error](err); ok {
		failure.Tail = strings.ReplaceAll(commands.Log.Clean(last), a.Digest, a.Digest[:len("sha256:")+12])
	}
	return err
}

// remove takes Skein's tag away, and the image too unless the machine had it before, or someone has tagged it since.
func (i images) remove(ctx context.Context, commands command.Runner, digest string) error {
	if PodmanInstalled() {
		if err := i.discard(ctx, commands, digest); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(i.record(digest)), os.RemoveAll(i.record(digest)+sharedSuffix))
}

func (i images) discard(ctx context.Context, commands command.Runner, digest string) error {
	ctx, cancel := command.WithTimeout(ctx, pullTimeout)
	defer cancel()
	tag := tagOf(digest)
	pulledAs, err := os.ReadFile(i.record(digest))
	own := err == nil
	tagged, err := exists(ctx, commands, tag)
	if err != nil {
		return err
	}
	// A fetch may have been stopped between its pull and its tag.
	if !tagged && (!own || podman(ctx, commands, "tag", string(pulledAs), tag) != nil) {
		return nil //nolint:nilerr // There is no such image.
	}
	found, err := inspect(ctx, commands, tag)
	switch {
	case err != nil:
		return err
	case !own || len(found.RepoTags) > 1:
		return podman(ctx, commands, "untag", found.ID, tag)
	}
	// The name that it was pulled by would keep it. If a container uses it, it stays, with Skein's tag.
	return cmp.Or(podman(ctx, commands, "untag", found.ID), podman(ctx, commands, "tag", found.ID, tag), podman(ctx, commands, "rmi", tag))
}
