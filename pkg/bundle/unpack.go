package bundle

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strings"
)

// maxArchiveBytes allows for the contents, and for a header with long names
// and padding around each file and folder.
const maxArchiveBytes = MaxUnpackedBytes + 2*MaxFiles*(4<<10)

// Check reads a packed bundle to its end, in a few MiB of memory at most, and
// returns an error if Unpack would refuse it.
func Check(r io.Reader) error {
	return read(r, func(*tar.Header, io.Reader) error { return nil })
}

// Unpack writes a packed bundle into dir, which it makes if need be. After an
// error, dir may hold a part of the bundle.
func Unpack(r io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return read(r, func(header *tar.Header, content io.Reader) error {
		return extract(root, header, content)
	})
}

func read(r io.Reader, each func(*tar.Header, io.Reader) error) error {
	unzipped, err := gzip.NewReader(io.TeeReader(r, &packedCounter{}))
	if err != nil {
		return unreadable(err)
	}
	stream := &io.LimitedReader{R: unzipped, N: maxArchiveBytes}
	archive := tar.NewReader(stream)
	var rules rules
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return unreadable(err)
		}
		if err := rules.admit(header); err != nil {
			return err
		}
		if err := each(header, archive); err != nil {
			return err
		}
	}
	// Only the end of the stream has gzip's checksum.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return unreadable(err)
	}
	if stream.N == 0 {
		return errUnpackedSize
	}
	return nil
}

func unreadable(err error) error {
	if errors.Is(err, ErrTooLarge) {
		return err
	}
	return fmt.Errorf("the bundle is not a whole tar.gz: %w", err)
}

func extract(root *os.Root, header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	// A backslash or a colon is text on Linux, as in systemd's names. Windows would follow it elsewhere.
	if runtime.GOOS == "windows" && strings.ContainsAny(name+header.Linkname, `\:`) {
		return fmt.Errorf("%q or its target is no name on Windows; unpack the bundle on Linux", name)
	}
	if header.Typeflag == tar.TypeDir {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeSymlink {
		return root.Symlink(header.Linkname, name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode(fs.FileMode(header.Mode)))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
