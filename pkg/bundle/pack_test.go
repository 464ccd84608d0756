package bundle

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestIncludedFoldersPackLikeCopiesOfThem(t *testing.T) {
	shared := folder(t, map[string]string{"run": "shared", "a.log": "", IgnoreFile: "*.log"})
	copied := folder(t, map[string]string{"modules/own": "own", "modules/shared/run": "shared"})
	for _, dir := range []string{shared, filepath.Join(copied, "modules/shared")} {
		must(t, os.Chmod(filepath.Join(dir, "run"), 0o755))
		must(t, os.Symlink("run", filepath.Join(dir, "link")))
	}
	var packed bytes.Buffer
	_, err := Pack(copied, &packed)
	must(t, err)
	want, err := Content(&packed)
	must(t, err)

	files, err := List(folder(t, map[string]string{"modules/own": "own"}), Program)
	must(t, err)
	must(t, files.Include("modules/shared", shared))
	if got, err := files.Content(); got != want {
		t.Errorf("before packing, the content is %s (%v), want %s", got, err, want)
	}
	_, err = files.Pack(&packed)
	must(t, err)
	if got, err := Content(&packed); got != want {
		t.Errorf("once packed, the content is %s (%v), want %s", got, err, want)
	}
}

func TestIncludeRefusesClashesAndEscapes(t *testing.T) {
	own, shared, linked := folder(t, map[string]string{"lib/a": "", "file": ""}), folder(t, map[string]string{"b": ""}), t.TempDir()
	must(t, os.Symlink("../file", filepath.Join(linked, "up")))
	for _, c := range []struct{ name, dir, want string }{
		{"lib", shared, `already has "lib"`},
		{"file", shared, `already has "file"`},
		{"file/x", shared, "both a folder and a file"},
		{"../x", shared, "inside the bundle"},
		{".", shared, "inside the bundle"},
		{"x", linked, "may be outside the folder"},
		{"x", t.TempDir(), "has no files"},
	} {
		files, err := List(own, Code)
		must(t, err)
		if err := files.Include(c.name, c.dir); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestOnlyAProgramMayBeLarge(t *testing.T) {
	dir := folder(t, map[string]string{"a": ""})
	for size, fits := range map[int64]bool{MaxProgramUnpackedBytes: true, MaxProgramUnpackedBytes + 1: false} {
		must(t, os.Truncate(filepath.Join(dir, "a"), size)) // It is sparse, and never read.
		if _, err := List(dir, Program); (err == nil) != fits {
			t.Errorf("a program of %d bytes: %v", size, err)
		}
		if _, err := List(dir, Code); !errors.Is(err, ErrTooLarge) {
			t.Errorf("code of %d bytes: %v", size, err)
		}
	}
}

func TestAFileThatChangesIsNotPacked(t *testing.T) {
	for _, later := range []string{"1", "123"} {
		dir := folder(t, map[string]string{"a": "12"})
		files, err := List(dir, Code)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, "a"), []byte(later), 0o644))
		if _, err := files.Pack(io.Discard); err == nil || !strings.Contains(err.Error(), "changed while") {
			t.Errorf("%s: got %v", later, err)
		}
	}
}
