// Package disk replaces files so that neither a reader nor a power cut finds half of one.
package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Replace gives path a new file, which starts with the mode and which fill completes.
// Its error reads the same on every try, so that it can be reported and stored.
func Replace(path string, mode fs.FileMode, fill func(*os.File) error) error {
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(mode), renameio.WithTempDir(filepath.Dir(path)))
	if err == nil {
		defer file.Cleanup() //nolint:errcheck // It has work only after another error.
		err = fill(file.File)
	}
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	// These name the temporary file.
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return os.NewSyscallError(failure.Op, failure.Err)
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok {
		return os.NewSyscallError(failure.Op, failure.Err)
	}
	return err
}

// SyncFolder makes the names in a folder survive a power cut.
func SyncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
