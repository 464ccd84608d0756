package sshkeys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/internal/disk"
)

const (
	selinuxLabel = "security.selinux"
	maxLinks     = 40
)

// target follows links, even to a file that is not there yet, so that replacing the file keeps them.
func target(start string) (string, error) {
	path := start
	for range maxLinks {
		next, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // It is no link.
		}
		if !filepath.IsAbs(next) {
			dir, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				return "", err
			}
			next = filepath.Join(dir, next)
		}
		path = next
	}
	return "", fmt.Errorf("%s: %w", start, syscall.ELOOP)
}

// replace writes the file atomically, with the owner, mode and label that it has.
func replace(path, content string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	former, err := os.Stat(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	err = disk.Replace(path, 0o600, func(file *os.File) error {
		if _, err := file.WriteString(content); err != nil || isNew {
			return err
		}
		return inherit(file, path, former)
	})
	if err == nil && isNew {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		_ = exec.CommandContext(ctx, "restorecon", dir, path).Run() // Only a host with SELinux has it.
	}
	return err
}

func inherit(file *os.File, path string, former fs.FileInfo) error {
	label := make([]byte, 1024)
	if size, err := unix.Getxattr(path, selinuxLabel, label); err == nil {
		_ = unix.Fsetxattr(int(file.Fd()), selinuxLabel, label[:size], 0) // Failing that, it has its folder's.
	}
	owner := former.Sys().(*syscall.Stat_t)
	if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return err
	}
	return file.Chmod(former.Mode().Perm())
}
