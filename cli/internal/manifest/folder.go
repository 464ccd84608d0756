package manifest

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// expand returns path if it is a file, or the manifests anywhere under it.
func (r *reader) expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	var files []string
	// The final separator makes the walk follow a path that is itself a link.
	root := path + string(filepath.Separator)
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		hidden := err == nil && name != root && strings.HasPrefix(entry.Name(), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir() && hasManifestExtension(name):
			files = append(files, name)
		}
		return nil
	})
	return r.withoutBundles(slices.DeleteFunc(files, r.vars.cameFrom)), err
}

// withoutBundles drops the files that are configuration code, such as playbooks.
func (r *reader) withoutBundles(files []string) []string {
	scout := newReader(r.vars)
	for _, file := range files {
		if mentions(file, v1.KindConfigBundle) {
			scout.file(file)
		}
	}
	for _, d := range scout.set.Documents {
		for _, folder := range d.Folders() {
			// With "path: ." manifests and code share a folder, and only content tells them apart.
			shared := inside(d.File, folder.Dir)
			files = slices.DeleteFunc(files, func(file string) bool {
				return inside(file, folder.Dir) && (!shared || !mentions(file, "apiVersion"))
			})
		}
	}
	return files
}

// mentions leaves errors for the real read of the file to report.
func mentions(file, word string) bool {
	f, err := os.Open(file)
	if err != nil {
		return true
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, v1.MaxApplyBytes))
	data, _ = text.Decode(data)
	return bytes.Contains(data, []byte(word))
}

func inside(file, dir string) bool {
	file, _ = filepath.Abs(file)
	dir, _ = filepath.Abs(dir)
	rel, err := filepath.Rel(dir, file)
	return err == nil && filepath.IsLocal(rel)
}
