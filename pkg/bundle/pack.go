package bundle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"github.com/git-pkgs/gitignore"

	"github.com/skein-fleet/skein/internal/syntax"
	"github.com/skein-fleet/skein/internal/text"
)

// Pack writes the folder dir to w and returns the digest of what it wrote.
//
// It keeps what Git keeps: names, contents, run bits and links, but no empty
// folders. So every checkout of one commit has one Content, and one digest
// for as long as Go's compressor stays the same.
func Pack(dir string, w io.Writer) (digest string, err error) {
	if digest, err = pack(dir, w); err != nil {
		return "", fmt.Errorf("pack %s: %w", dir, err)
	}
	return digest, nil
}

func pack(dir string, w io.Writer) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	list := listing{folder: root.FS(), ignored: gitignore.New("")}
	if err := fs.WalkDir(list.folder, ".", list.visit); err != nil {
		return "", err
	}
	if len(list.headers) == 0 {
		return "", fmt.Errorf("the folder has no files; check the path and %s", IgnoreFile)
	}

	sum := sha256.New()
	zipped := gzip.NewWriter(io.MultiWriter(&packedCounter{}, w, sum))
	archive := tar.NewWriter(zipped)
	for _, header := range list.headers {
		if err := writeEntry(archive, list.folder, header); err != nil {
			return "", err
		}
	}
	if err := cmp.Or(archive.Close(), zipped.Close()); err != nil {
		return "", err
	}
	return Digest(sum), nil
}

// listing finds what to pack before anything is read, so that a folder past
// the limits is refused quickly.
type listing struct {
	folder  fs.FS
	ignored *gitignore.Matcher
	rules   rules
	headers []*tar.Header
}

func (l *listing) visit(name string, entry fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	if name != "." && l.leavesOut(name, entry) {
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	}
	if entry.IsDir() {
		return l.readIgnoreFile(name)
	}
	header, err := l.header(name, entry)
	if err != nil {
		return err
	}
	l.headers = append(l.headers, header)
	return l.rules.admit(header)
}

func (l *listing) leavesOut(name string, entry fs.DirEntry) bool {
	return entry.Name() == ".git" || entry.Name() == IgnoreFile || l.ignored.MatchPath(name, entry.IsDir())
}

var ignoreComment = regexp.MustCompile(`(?m)^#[^\n\x00]*`)

func (l *listing) readIgnoreFile(dir string) error {
	name := path.Join(dir, IgnoreFile)
	data, err := fs.ReadFile(l.folder, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if data, err = text.Decode(data); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if !bytes.ContainsRune(data, '\n') { // Beside newlines, a carriage return may be text, as in macOS's "Icon\r".
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if line := syntax.NotText(ignoreComment.ReplaceAll(data, nil)); line > 0 {
		return fmt.Errorf("%s:%d: this rule is not UTF-8 text, so it would match nothing; save the file as UTF-8", name, line)
	}
	if dir == "." {
		dir = ""
	}
	l.ignored.AddPatternsWithSource(data, dir, name)
	// Git lets such a rule match nothing, which would ship what it was meant to keep back.
	if broken := l.ignored.Errors(); len(broken) > 0 {
		return fmt.Errorf("%s:%d: %q is not a rule (%s); correct or remove it", name, broken[0].Line, broken[0].Pattern, broken[0].Message)
	}
	return nil
}

func (l *listing) header(name string, entry fs.DirEntry) (*tar.Header, error) {
	info, err := entry.Info()
	if err != nil {
		return nil, err
	}
	switch info.Mode().Type() {
	case 0:
		return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: info.Size(), Mode: int64(fileMode(info.Mode()))}, nil
	case fs.ModeSymlink:
		target, err := fs.ReadLink(l.folder, name)
		return &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: filepath.ToSlash(target), Mode: 0o777}, err
	default:
		return nil, fmt.Errorf("%q is not a file, folder or link; remove it or list it in %s", name, IgnoreFile)
	}
}

// fileMode keeps only whether the owner may run a file.
func fileMode(mode fs.FileMode) fs.FileMode {
	if mode&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

func writeEntry(archive *tar.Writer, folder fs.FS, header *tar.Header) error {
	if err := archive.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	file, err := folder.Open(header.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := io.Copy(archive, file)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != header.Size {
		return fmt.Errorf("%q changed while it was being packed; try again", header.Name)
	}
	return err
}

// packedCounter fails once more than MaxPackedBytes have been written to it.
type packedCounter struct{ total int64 }

func (c *packedCounter) Write(p []byte) (int, error) {
	if c.total += int64(len(p)); c.total > MaxPackedBytes {
		return 0, errPackedSize
	}
	return len(p), nil
}
