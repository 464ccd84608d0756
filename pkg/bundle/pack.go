package bundle

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Pack writes the folder dir to w as Code, and returns the digest of what it wrote.
//
// It keeps what Git keeps: names, contents, run bits and links, but no empty
// folders. So every checkout of one commit has one Content, and one digest
// for as long as Go's compressor stays the same.
func Pack(dir string, w io.Writer) (digest string, err error) {
	files, err := List(dir, Code)
	if err != nil {
		return "", err
	}
	return files.Pack(w)
}

// Files is what a bundle will hold. It is found before any file is read, so
// that a folder past the limits is refused quickly.
type Files struct {
	rules   rules
	folders []*listing
}

// List finds the files of a bundle whose own folder is dir.
func List(dir string, kind Kind) (*Files, error) {
	f := &Files{rules: rules{kind: kind}}
	if err := f.add(".", dir); err != nil {
		return nil, err
	}
	return f, nil
}

// Include adds the folder dir under a name, which nothing in the bundle may have
// yet. After an error, f is of no further use.
func (f *Files) Include(name, dir string) error {
	if !ValidFolder(name) {
		return fmt.Errorf("%q is not a plain relative path inside the bundle", name)
	}
	if f.rules.has(name) {
		return fmt.Errorf("the bundle already has %q; include the folder under another name, or remove that one", name)
	}
	return f.add(name, dir)
}

// ValidFolder reports whether a folder can be included under this name.
func ValidFolder(name string) bool { return fs.ValidPath(name) && name != "." }

func (f *Files) add(name, dir string) error {
	l, err := list(dir, name, &f.rules)
	if err != nil {
		return fmt.Errorf("pack %s: %w", dir, err)
	}
	f.folders = append(f.folders, l)
	return nil
}

// Content returns the Content that the packed bundle would have, in a fraction of the time of packing it.
func (f *Files) Content() (string, error) { return contentOf(f.rules.kind, f.walk) }

// Pack writes the bundle to w and returns the digest of what it wrote.
func (f *Files) Pack(w io.Writer) (digest string, err error) {
	level := gzip.DefaultCompression
	if f.rules.kind == Program {
		level = gzip.BestSpeed // Several times faster, for about a tenth more bytes.
	}
	sum, buffered := sha256.New(), bufio.NewWriterSize(w, 64<<10)
	zipped, _ := gzip.NewWriterLevel(io.MultiWriter(&packedCounter{kind: f.rules.kind}, buffered, sum), level) // The level is valid.
	archive := tar.NewWriter(zipped)
	err = f.walk(func(header *tar.Header, content io.Reader) error {
		if err := archive.WriteHeader(header); err != nil || content == nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	})
	if err != nil {
		return "", err
	}
	if err := cmp.Or(archive.Close(), zipped.Close(), buffered.Flush()); err != nil {
		return "", fmt.Errorf("pack %s: %w", f.folders[0].dir, err)
	}
	return Digest(sum), nil
}

func (f *Files) walk(each visitor) error {
	for _, l := range f.folders {
		if err := l.walk(each); err != nil {
			return fmt.Errorf("pack %s: %w", l.dir, err)
		}
	}
	return nil
}

func (l *listing) walk(each visitor) error {
	root, err := os.OpenRoot(l.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, header := range l.headers {
		if err := l.give(root.FS(), header, each); err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) give(folder fs.FS, header *tar.Header, each visitor) error {
	if header.Typeflag != tar.TypeReg {
		return each(l.inBundle(header), nil)
	}
	file, err := folder.Open(header.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	content := &io.LimitedReader{R: file, N: header.Size}
	if err := each(l.inBundle(header), content); err != nil {
		return err
	}
	if more, _ := file.Read(make([]byte, 1)); more > 0 || content.N > 0 {
		return fmt.Errorf("%q changed while it was being packed; try again", header.Name)
	}
	return nil
}
