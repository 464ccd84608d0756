package secret

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/internal/disk"
)

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// Shred overwrites and removes a file of the agent's own that holds Secrets, if it exists.
func Shred(path string) error {
	folder, err := filepath.EvalSymlinks(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return shred(filepath.Join(folder, filepath.Base(path)))
}

// shred overwrites a file and removes it, since Linode keeps an image of a deleted
// disk. It follows no link: whoever owns a folder on the way could aim one at any file.
func shred(path string) error {
	folder, err := openFolder(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil // The file went with its folder.
	} else if err != nil {
		return err
	}
	defer unix.Close(folder)
	if file, _ := openOwnAt(folder, filepath.Base(path)); file != nil { // What cannot be overwritten must still go.
		if links(file) == 1 { // Another name is someone's to keep.
			overwrite(file)
		}
		_ = file.Close()
	}
	if err := unix.Unlinkat(folder, filepath.Base(path), 0); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EISDIR) {
		return err
	}
	return nil
}

func openFolder(path string) (fd int, err error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err = unix.Open("/", flags, 0)
	for _, name := range strings.FieldsFunc(path, func(r rune) bool { return r == '/' }) {
		if err != nil {
			break
		}
		parent := fd
		fd, err = unix.Openat(parent, name, flags, 0)
		_ = unix.Close(parent)
	}
	return fd, err
}

func openOwn(path string) (*os.File, error) { return openOwnAt(unix.AT_FDCWD, path) }

// openOwnAt opens a regular file for overwriting, and nothing else.
func openOwnAt(folder int, name string) (*os.File, error) {
	var info unix.Stat_t
	if err := unix.Fstatat(folder, name, &info, unix.AT_SYMLINK_NOFOLLOW); err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, err
	}
	fd, err := unix.Openat(folder, name, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// links counts a file's names, or is -1.
func links(file *os.File) int {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return -1
	}
	return int(info.Sys().(*syscall.Stat_t).Nlink)
}

// overwrite does what it can. A full copy-on-write filesystem refuses it, and would keep the old blocks anyway.
func overwrite(file *os.File) {
	info, err := file.Stat()
	if err != nil {
		return
	}
	zeros := make([]byte, 32<<10)
	for left := info.Size(); left > 0; left -= int64(len(zeros)) {
		if _, err := file.Write(zeros[:min(left, int64(len(zeros)))]); err != nil {
			break
		}
	}
	_ = file.Sync() // Without it, the removal would drop the zeros unwritten.
}

// retire overwrites a value that was replaced at path, unless anyone could still read it.
func retire(former *os.File, path string) {
	if links(former) != 0 {
		return
	}
	// After a power cut, the name must not lead to the zeros.
	if disk.SyncFolder(filepath.Dir(path)) != nil || stillMounted(path) {
		return
	}
	// The kernel grants this lease only on a file that nobody else has open.
	if _, err := unix.FcntlInt(former.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err == nil {
		overwrite(former)
	}
}

// stillMounted reports whether a container may have the replaced file, which it need not hold open.
func stillMounted(path string) bool {
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	mark := []byte("/" + escape.Replace(filepath.Base(path)) + "//deleted ")
	processes, _ := filepath.Glob("/proc/[0-9]*") // The pattern is sound.
	seen := map[string]bool{}
	return slices.ContainsFunc(processes, func(process string) bool {
		namespace, err := os.Readlink(process + "/ns/mnt")
		if err != nil || seen[namespace] {
			return false
		}
		table, err := os.ReadFile(process + "/mountinfo")
		seen[namespace] = err == nil
		return bytes.Contains(table, mark)
	})
}
