package secret

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/internal/disk"
)

// write puts a file in place atomically, unless it is there already.
func write(path string, data []byte, want access, confine string) error {
	if err := MakeFolder(filepath.Dir(path), confine); err != nil {
		return err
	}
	if inPlace(path, data, want) {
		return nil
	}
	// The file starts closed to all, and gets its mode only once it has its owner and group.
	return disk.Replace(path, 0, func(file *os.File) (err error) {
		if err = want.grant(file); err == nil {
			_, err = file.Write(data)
		}
		return err
	})
}

func inPlace(path string, data []byte, want access) bool {
	if info, err := os.Lstat(path); err != nil || !want.holds(info) {
		return false
	}
	present, err := readRegular(path)
	return err == nil && bytes.Equal(present, data)
}

// overwritten reports whether a file is known to hold something else.
func overwritten(path string, data []byte) bool {
	present, err := readRegular(path)
	return err == nil && !bytes.Equal(present, data) || errors.Is(err, syscall.ELOOP) // A link has taken its place.
}

// readRegular follows no link, and does not wait on a named pipe.
func readRegular(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, fs.ErrInvalid)
	}
	return io.ReadAll(file)
}

func (a access) holds(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return info.Mode() == a.mode && (a == private || ok && int(stat.Uid) == a.uid && int(stat.Gid) == a.gid)
}

func (a access) grant(file *os.File) error {
	if a == private {
		return file.Chmod(a.mode)
	}
	// An access list inherited from the folder would give its users what the mode gives the group.
	err := unix.Fremovexattr(int(file.Fd()), "system.posix_acl_access")
	if err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
		return os.NewSyscallError("remove the inherited access list", err)
	}
	if err := file.Chown(a.uid, a.gid); err != nil {
		return err
	}
	return file.Chmod(a.mode)
}

// MakeFolder makes a folder, which must be inside confine if that is set.
func MakeFolder(dir, confine string) error {
	if confine == "" {
		return os.MkdirAll(dir, 0o755)
	}
	root, err := os.OpenRoot(confine)
	if err != nil {
		return err
	}
	defer root.Close()
	// A Root also refuses a path that leaves through a link.
	inside, err := filepath.Rel(confine, dir)
	if err != nil || root.MkdirAll(inside, 0o755) != nil {
		return errors.New("the sandbox refuses to write outside its own folder; `skein-sandbox up --allow-host-changes` permits it")
	}
	return nil
}
