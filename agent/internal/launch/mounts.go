package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/agent/internal/secret"
)

// Mount is a path on the machine that the application may use.
type Mount struct {
	Path string `json:"path"`
	// Replaced marks a file of the agent's, whose new content comes by a rename.
	Replaced bool `json:"replaced,omitempty"`
}

func (m Mount) isFolder() bool {
	info, err := os.Stat(m.Path)
	return err == nil && info.IsDir()
}

// unclaimed reports whether a folder is root's, closed to others, and holds nothing: as a new volume is.
func (m Mount) unclaimed() bool {
	var stat unix.Stat_t
	if unix.Lstat(m.Path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || stat.Uid != 0 || stat.Mode&unix.S_IWOTH != 0 {
		return false
	}
	folder, err := os.Open(m.Path)
	if err != nil {
		return false
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(2) // An empty one ends at once.
	return len(names) == 0 || slices.Equal(names, []string{"lost+found"})
}

// Site is how a machine runs applications.
type Site struct {
	// Agent is the path of skein-agent if systemd runs them. If it is empty, they are the agent's own children.
	Agent string
	// Confine, if set, is the folder that no mount may be outside.
	Confine string
}

// Prepare checks a Spec, makes its missing folders, and gives a program those that are unclaimed.
// A container is given them by podman, which knows the image's user.
func (site Site) Prepare(s Spec) error {
	if err := s.Check(); err != nil {
		return err
	}
	for _, m := range s.Mounts {
		err := site.make(m)
		if err == nil && site.Agent != "" && s.Image == "" && m.unclaimed() {
			var owner *syscall.Credential
			if owner, err = Account(); err == nil {
				err = os.Lchown(m.Path, int(owner.Uid), int(owner.Gid))
			}
		}
		if err != nil {
			return fmt.Errorf("mount %s: %w", m.Path, err)
		}
	}
	return nil
}

func (site Site) make(m Mount) error {
	if site.Confine != "" {
		if err := secret.MakeFolder(filepath.Dir(m.Path), site.Confine); err != nil {
			return err
		}
	}
	switch _, err := os.Stat(m.Path); {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case m.Replaced:
		return errors.New("the agent has yet to write that file")
	}
	return secret.MakeFolder(m.Path, site.Confine)
}
