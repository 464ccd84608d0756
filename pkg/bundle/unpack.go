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

// maxHeaderBytes allows for a header with long names, and padding, around each file and folder.
const maxHeaderBytes = 2 * MaxFiles * (4 << 10)

// Check reads a packed bundle to its end, in a few MiB of memory at most, and
// returns an error if Unpack would refuse it.
func Check(r io.Reader) error {
	return Program.read(r, func(*tar.Header, io.Reader) error { return nil })
}

// Unpack writes a packed bundle into dir, which it makes if need be. After an
// error, dir may hold a part of the bundle. It has a Program's limits.
func Unpack(r io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return Program.read(r, func(header *tar.Header, content io.Reader) error {
		return extract(root, header, content)
	})
}

func (k Kind) read(r io.Reader, each visitor) error {
	unzipped, err := gzip.NewReader(io.TeeReader(r, &packedCounter{kind: k}))
	if err != nil {
		return unreadable(err)
	}
	stream := &io.LimitedReader{R: unzipped, N: k.maxUnpacked() + maxHeaderBytes}
	archive := tar.NewReader(stream)
	rules := rules{kind: k}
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
		if err := each(header, entryReader{archive}); err != nil {
			return err
		}
	}
	// Only the end of the stream has gzip's checksum.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return unreadable(err)
	}
	if stream.N == 0 {
		return k.errUnpackedSize()
	}
	return nil
}

// entryReader blames the bundle for what goes wrong in the middle of a file.
type entryReader struct{ archive *tar.Reader }

func (r entryReader) Read(p []byte) (int, error) {
	n, err := r.archive.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreadable(err)
	}
	return n, err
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
