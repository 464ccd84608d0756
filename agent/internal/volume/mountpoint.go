package volume

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// immutable is FS_IMMUTABLE_FL, which binds root too.
const immutable = 0x10

// mounted reports whether the volume is mounted on its path.
func (j job) mounted() (bool, error) {
	var folder, parent, device unix.Stat_t
	switch err := unix.Stat(j.MountPath, &folder); {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case errors.Is(err, unix.EIO):
		return true, fmt.Errorf("its filesystem on %s has failed; see the kernel's log", j.MountPath)
	case err != nil:
		return false, fmt.Errorf("%s: %w", j.MountPath, err)
	}
	if err := unix.Stat(filepath.Dir(j.MountPath), &parent); err != nil || folder.Dev == parent.Dev || folder.Mode&unix.S_IFMT != unix.S_IFDIR {
		return false, err
	}
	err := unix.Stat(j.Device, &device)
	if _, ours := os.Stat(j.unitFile()); err != nil && ours == nil {
		return true, fmt.Errorf("it is mounted, but %s is gone", j.Device)
	}
	if err != nil || device.Rdev != folder.Dev {
		return false, fmt.Errorf("something else is mounted on %s; unmount that", j.MountPath)
	}
	return true, nil
}

// guard makes an empty mount point that nothing can write into, so that a
// workload which starts without its volume fails instead of starting afresh.
func guard(path string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err != nil || target != path {
		return fmt.Errorf("%s leads through a link; use %s as mountPath", path, target)
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	if names, _ := folder.Readdirnames(1); len(names) > 0 {
		return fmt.Errorf("%s already holds files, such as %q, which a mount would hide; move them away, or have the bundle install what writes there", path, names[0])
	}
	flags, err := unix.IoctlGetUint32(int(folder.Fd()), unix.FS_IOC_GETFLAGS)
	if err == nil && flags&immutable == 0 {
		err = unix.IoctlSetPointerInt(int(folder.Fd()), unix.FS_IOC_SETFLAGS, int(flags|immutable))
	}
	if err != nil { // Not every filesystem has the flag. This stops all but root.
		return folder.Chmod(0)
	}
	return nil
}

func (j job) unitFile() string {
	return filepath.Join(j.UnitDir, unit.UnitNamePathEscape(j.MountPath)+".mount")
}

func (j job) wantedLink() string {
	return filepath.Join(j.UnitDir, "local-fs.target.wants", filepath.Base(j.unitFile()))
}

// persist has systemd mount the volume at boot, before any service and without
// a server. It is only wanted, so a volume that is gone does not stop the boot.
func (j job) persist() error {
	content := fmt.Appendf(nil, "# Written by skein-agent.\n[Unit]\nDescription=Skein volume %s\n\n[Mount]\nWhat=%s\nWhere=%s\nType=%s\n", j.Name, cmp.Or(j.NextDevice, j.Device), j.MountPath, j.Filesystem)
	if err := os.MkdirAll(filepath.Dir(j.wantedLink()), 0o755); err != nil {
		return err
	}
	if present, _ := os.ReadFile(j.unitFile()); !bytes.Equal(present, content) {
		if err := renameio.WriteFile(j.unitFile(), content, 0o644); err != nil {
			return err
		}
	}
	if err := os.Symlink(j.unitFile(), j.wantedLink()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// forget undoes persist, so that neither a reboot nor a service's start mounts it again.
func (j job) forget(ctx context.Context) error {
	if _, err := os.Stat(j.unitFile()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(j.wantedLink()), os.Remove(j.unitFile())); err != nil {
		return err
	}
	unix.Sync()
	_ = j.Reload(ctx) // Without systemd there is nothing to forget.
	return nil
}
