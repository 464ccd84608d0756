package config

import (
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// sums holds a checksum for each file that a bundle came with, as its last run
// left it. A difference at the next run is damage, and must not be run as root.
type sums map[string]uint32

// sumsOf reads every file under dir.
func sumsOf(dir string) (sums, error) {
	all := sums{}
	return all, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all[name], err = sumOf(filepath.Join(dir, name))
		}
		return err
	})
}

// sumOf covers a file's content, or a link's target.
func sumOf(path string) (uint32, error) {
	if target, err := os.Readlink(path); err == nil {
		return crc32.ChecksumIEEE([]byte(target)), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, file)
	return sum.Sum32(), err
}

// differing names the files under dir that lack their sums.
func (s sums) differing(dir string) (names []string) {
	for name, want := range s {
		if got, err := sumOf(filepath.Join(dir, name)); err != nil || got != want {
			names = append(names, name)
		}
	}
	return names
}

func readSums(dir string) (s sums, err error) {
	data, err := os.ReadFile(dir + sumsSuffix)
	if err != nil {
		return nil, err
	}
	return s, json.Unmarshal(data, &s)
}

func (s sums) write(dir string) error {
	data, _ := json.Marshal(s) // Strings and numbers always marshal.
	return os.WriteFile(dir+sumsSuffix, data, 0o600)
}

// accept takes in what a run did to the bundle's own files.
func (s sums) accept(dir string) error {
	changed := s.differing(dir)
	for _, name := range changed {
		var err error
		if s[name], err = sumOf(filepath.Join(dir, name)); err != nil {
			delete(s, name)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return s.write(dir)
}

// mend moves into dir each file of fresh that differs there. The folder itself
// stays, since a daemon may be working in it.
func (s sums) mend(dir, fresh string) (mended int, err error) {
	for _, name := range s.differing(dir) {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path), os.Rename(filepath.Join(fresh, name), path))
		mended++
	}
	return mended, err
}
