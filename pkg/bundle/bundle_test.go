package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func TestPackKeepsWhatGitWouldAndNothingElse(t *testing.T) {
	dir := folder(t, map[string]string{
		IgnoreFile: "\ufeff*.log\r\n# comment\r\n!keep.log\r\n/build/\r\n", "m/" + IgnoreFile: "local",
		".git/HEAD": "", "a.log": "", "keep.log": "", "build/x": "", "m/build/x": "", "m/local": "", "local": "", "run": "hi",
	})
	must(t, os.Chmod(filepath.Join(dir, "run"), 0o700))
	must(t, os.Symlink("../run", filepath.Join(dir, "m/link")))
	var packed bytes.Buffer
	digest, err := Pack(dir, &packed)
	must(t, err)
	must(t, os.Chtimes(filepath.Join(dir, "run"), time.Unix(5, 0), time.Unix(5, 0)))
	must(t, os.Chmod(filepath.Join(dir, "local"), 0o600))
	must(t, os.Mkdir(filepath.Join(dir, "empty"), 0o755))
	if again, err := Pack(dir, io.Discard); err != nil || again != digest || !ValidDigest(digest) {
		t.Errorf("packed as %s, then as %s (%v)", digest, again, err)
	}

	out := t.TempDir()
	must(t, Check(bytes.NewReader(packed.Bytes())))
	must(t, Unpack(&packed, out))
	var names []string
	must(t, fs.WalkDir(os.DirFS(out), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	if want := []string{"keep.log", "local", "m/build/x", "m/link", "run"}; !slices.Equal(names, want) {
		t.Errorf("unpacked %v, want %v", names, want)
	}
	if info, err := os.Stat(filepath.Join(out, "m/link")); err != nil || info.Mode()&0o100 == 0 || info.Size() != 2 {
		t.Errorf("the link leads to %v, %v", info, err)
	}
}

func TestPackRefusesALinkOutAndAHugeFile(t *testing.T) {
	dir := folder(t, map[string]string{"a": ""})
	must(t, os.Symlink("../other", filepath.Join(dir, "link")))
	if _, err := Pack(dir, io.Discard); err == nil || !strings.Contains(err.Error(), `link "link"`) {
		t.Errorf("got %v", err)
	}
	must(t, os.Truncate(filepath.Join(dir, "a"), MaxUnpackedBytes+1))
	if _, err := Pack(dir, io.Discard); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func archive(t testing.TB, headers ...tar.Header) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	entries := tar.NewWriter(zipped)
	for _, header := range headers {
		must(t, entries.WriteHeader(&header))
	}
	must(t, zipped.Close())
	return packed.Bytes()
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func TestCheckAndUnpackRefuse(t *testing.T) {
	whole := archive(t, tar.Header{Name: "a"})
	for name, packed := range map[string][]byte{
		"a path that climbs":  archive(t, tar.Header{Name: "a/../../b"}),
		"an absolute path":    archive(t, tar.Header{Name: filepath.Join(t.TempDir(), "a")}),
		"a link that climbs":  archive(t, link("a/b", "../../c")),
		"an absolute link":    archive(t, link("a", t.TempDir())),
		"a climb via a link":  archive(t, link("a", "."), link("b", "a/..")),
		"a link under a link": archive(t, link("a", "."), link("a/b", "..")),
		"a hard link":         archive(t, tar.Header{Typeflag: tar.TypeLink, Name: "a", Linkname: "b"}),
		"a pipe":              archive(t, tar.Header{Typeflag: tar.TypeFifo, Name: "a"}),
		"one name twice":      archive(t, tar.Header{Name: "a"}, tar.Header{Name: "./a"}),
		"too many bytes":      archive(t, tar.Header{Name: "a", Size: MaxProgramUnpackedBytes + 1}),
		"a file cut short":    whole[:len(whole)-4],
		"plain text":          []byte("hello"),
	} {
		if Check(bytes.NewReader(packed)) == nil || Unpack(bytes.NewReader(packed), t.TempDir()) == nil {
			t.Errorf("accepted %s", name)
		}
	}
}

func TestTheFileLimitIsExact(t *testing.T) {
	var r rules
	for i := range MaxFiles {
		must(t, r.admit(&tar.Header{Typeflag: tar.TypeReg, Name: fmt.Sprint("d/", i)}))
	}
	if err := r.admit(&tar.Header{Typeflag: tar.TypeReg, Name: "more"}); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestReadingStopsAtThePackedLimit(t *testing.T) {
	upload, w := io.Pipe()
	defer upload.Close()
	go func() {
		zipped, _ := gzip.NewWriterLevel(w, gzip.NoCompression)
		entries := tar.NewWriter(zipped)
		err := entries.WriteHeader(&tar.Header{Name: "a", Size: 2 * MaxPackedBytes})
		if err == nil {
			_, err = io.Copy(entries, rand.NewChaCha8([32]byte{}))
		}
		w.CloseWithError(err)
	}()
	if _, err := Code.Content(upload); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

// FuzzUnpack mutates the tar, since few changes survive gzip's checksum.
func FuzzUnpack(f *testing.F) {
	seed, err := gzip.NewReader(bytes.NewReader(archive(f, tar.Header{Name: "a/b"}, link("a/c", "../a/b"))))
	must(f, err)
	plain, err := io.ReadAll(seed)
	must(f, err)
	f.Add(plain)
	f.Fuzz(func(t *testing.T, plain []byte) {
		var packed bytes.Buffer
		zipped := gzip.NewWriter(&packed)
		_, err := zipped.Write(plain)
		must(t, errors.Join(err, zipped.Close()))
		parent := t.TempDir()
		checked := Check(bytes.NewReader(packed.Bytes()))
		if Unpack(&packed, filepath.Join(parent, "out")) == nil && checked != nil {
			t.Errorf("unpacked what Check refused: %v", checked)
		}
		if entries, _ := os.ReadDir(parent); len(entries) != 1 {
			t.Errorf("wrote outside the folder: %v", entries)
		}
	})
}
