package launch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Inside a container, the agent and the Spec are at these paths.
const (
	agentInside = "/.skein/init"
	specInside  = "/.skein/spec"
)

// copiesFolder, in a unit's runtime folder, has what its container sees of each Replaced file.
const copiesFolder = "files"

// Podman returns a command line for podman. Only crun can leave a container in its unit's
// cgroup, where systemd can end it.
func Podman(args ...string) []string { return append([]string{"podman", "--runtime=crun"}, args...) }

// Container fills the runtime folder of a unit, and returns the command that runs its container.
func (s Spec) Container(agent, unit string, flags ...string) ([]string, error) {
	runtime := filepath.Join("/run", unit)
	// The folder keeps out all but root. The file is for whatever user the image has.
	if err := os.WriteFile(filepath.Join(runtime, "spec"), s.Encode(), 0o644); err != nil { //nolint:gosec // See above.
		return nil, err
	}
	argv := Podman("run", "--name="+unit, "--replace", "--rm", "--pull=never", "--network=host", "--cgroups=disabled",
		"--http-proxy=false", "--no-healthcheck", "--systemd=false",
		"--security-opt=no-new-privileges", "--security-opt=label=disable", "--cap-drop=NET_RAW,MKNOD", "--cap-add=NET_BIND_SERVICE",
		"--volume="+agent+":"+agentInside+":ro", "--volume="+runtime+"/spec:"+specInside+":ro", "--entrypoint="+agentInside)
	for _, m := range s.Mounts {
		source, access := m.Path, "ro"
		switch {
		case m.Replaced:
			source = filepath.Join(runtime, copiesFolder, url.PathEscape(m.Path))
			if err := errors.Join(os.MkdirAll(filepath.Dir(source), 0o700), refresh(source, m.Path)); err != nil {
				return nil, fmt.Errorf("mount %s: %w", m.Path, err)
			}
		case m.unclaimed():
			access = "rw,U"
		case m.isFolder():
			access = "rw"
		}
		argv = append(argv, "--volume="+source+":"+m.Path+":"+access)
	}
	return append(append(argv, flags...), s.Image, InitCommand), nil
}

// Removal returns the command that removes a unit's container, if there is one.
func Removal(unit string) []string { return Podman("rm", "--force", "--ignore", unit) }

// RemoveContainer removes what a power cut or a SIGKILL has left of a unit's container, which would keep its image in use.
func RemoveContainer(ctx context.Context, unit string) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	argv := Removal(unit)
	_ = exec.CommandContext(ctx, argv[0], argv[1:]...).Run() // Without podman there is none.
}

// RefreshCopies shows every container the present content of its Replaced files. A mount of the file
// itself would keep the old one, and a mount of its folder would hide the image's, or show others' files.
func RefreshCopies() (err error) {
	copies, _ := filepath.Glob(filepath.Join("/run", Name+"*", copiesFolder, "*")) // The pattern is sound.
	for _, copied := range copies {
		original, _ := url.PathUnescape(filepath.Base(copied))
		if failure := refresh(copied, original); !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func refresh(copied, original string) error {
	// Whoever owns the folder could put a link to any file there.
	source, err := os.OpenFile(original, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	var stat unix.Stat_t
	content, err := io.ReadAll(source)
	if err := cmp.Or(err, unix.Fstat(int(source.Fd()), &stat)); err != nil {
		return err
	}
	former, err := os.ReadFile(copied)
	if err == nil && bytes.Equal(former, content) {
		return nil
	}
	file, err := os.OpenFile(copied, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// Until the file is cut, a reader finds blank lines after the new content, and none of the old.
	_, err = file.Write(append(content, bytes.Repeat([]byte("\n"), max(0, len(former)-len(content)))...))
	return errors.Join(err, file.Truncate(int64(len(content))), file.Chown(int(stat.Uid), int(stat.Gid)), file.Chmod(fs.FileMode(stat.Mode).Perm()), file.Close())
}
