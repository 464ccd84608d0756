package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"github.com/git-pkgs/gitignore"

	"github.com/skein-fleet/skein/internal/syntax"
	"github.com/skein-fleet/skein/internal/text"
)

// listing finds what to pack in one folder.
type listing struct {
	dir    string
	folder fs.FS
	// under is the folder's name in the bundle, or "." for the bundle's own.
	under   string
	ignored *gitignore.Matcher
	rules   *rules
	headers []*tar.Header
}

func list(dir, under string, rules *rules) (*listing, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	l := &listing{dir: dir, folder: root.FS(), under: under, ignored: gitignore.New(""), rules: rules}
	if err := fs.WalkDir(l.folder, ".", l.visit); err != nil {
		return nil, err
	}
	if len(l.headers) == 0 {
		return nil, fmt.Errorf("the folder has no files; check the path and %s", IgnoreFile)
	}
	return l, nil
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
	if header.Typeflag == tar.TypeSymlink { // It must stay inside its own folder, not just the bundle.
		if err := checkLink(name, header.Linkname); err != nil {
			return err
		}
	}
	l.headers = append(l.headers, header)
	return l.rules.admit(l.inBundle(header))
}

func (l *listing) inBundle(header *tar.Header) *tar.Header {
	placed := *header
	placed.Name = path.Join(l.under, header.Name)
	return &placed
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
