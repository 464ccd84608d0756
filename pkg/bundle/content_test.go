package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"testing"
	"time"
)

func TestContentDependsOnlyOnWhatIsUnpacked(t *testing.T) {
	content := func(level int, text string, headers ...tar.Header) string {
		var packed bytes.Buffer
		zipped, _ := gzip.NewWriterLevel(&packed, level)
		entries := tar.NewWriter(zipped)
		for _, header := range headers {
			must(t, entries.WriteHeader(&header))
			_, err := entries.Write([]byte(text)[:header.Size])
			must(t, err)
		}
		must(t, entries.Close())
		must(t, zipped.Close())
		sum, err := Content(&packed)
		must(t, err)
		return sum
	}
	file, l := tar.Header{Name: "d/a", Size: 2, Mode: 0o644}, link("l", "d/a")
	const want = "sha256:8d84fe8db493e935789ec7760367c1ff04268a3912015f578cf835741f591569"
	if got := content(6, "hi", file, l); got != want {
		t.Errorf("got %s, which other releases would not match", got)
	}
	if content(0, "hi", l, tar.Header{Typeflag: tar.TypeDir, Name: "./d/"}, tar.Header{Name: "./d/a", Size: 2, Mode: 0o600, Uid: 7, ModTime: time.Now(), Format: tar.FormatPAX}) != want {
		t.Error("another packing has other content")
	}
	for what, got := range map[string]string{
		"text":    content(6, "ho", file, l),
		"name":    content(6, "hi", tar.Header{Name: "d/b", Size: 2}, l),
		"run bit": content(6, "hi", tar.Header{Name: "d/a", Size: 2, Mode: 0o755}, l),
		"target":  content(6, "hi", file, link("l", "d")),
		"folder":  content(6, "hi", file, l, tar.Header{Typeflag: tar.TypeDir, Name: "e"}),
	} {
		if got == want {
			t.Errorf("another %s has the same content", what)
		}
	}
}
