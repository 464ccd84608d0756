package snapshot

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/controld/internal/store/state"
)

func backup(t testing.TB, bundle string) (*state.ClusterKey, []byte) {
	key, err := state.ParseClusterKey([]byte(strings.Repeat("7", 64)))
	if err != nil {
		t.Fatal(err)
	}
	store := state.NewStore()
	d := store.Draft()
	state.Blobs.Put(d, &state.Blob{Key: state.Key{Name: "sha256:1"}})
	if err := store.Apply(1, d.Entry()); err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := Write(&file, key, store.View(), func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(bundle)), nil }); err != nil {
		t.Fatal(err)
	}
	return key, file.Bytes()
}

func bundleIn(file []byte, key *state.ClusterKey) (string, error) {
	var bundle strings.Builder
	_, err := Read(bytes.NewReader(file), key, func(_ string, r io.Reader) error {
		_, err := io.Copy(&bundle, r)
		return err
	})
	return bundle.String(), err
}

func TestABundleOfManyFramesComesBack(t *testing.T) {
	want := strings.Repeat("0123456789", frameBytes/3)
	key, file := backup(t, want)
	if got, err := bundleIn(file, key); got != want || err != nil {
		t.Errorf("got %d of %d bytes: %v", len(got), len(want), err)
	}
}

func TestEveryFlipAndEveryCutIsNoticed(t *testing.T) {
	key, file := backup(t, "bundle")
	for at := range file {
		if _, err := bundleIn(file[:at], key); err == nil {
			t.Errorf("a cut at byte %d passed", at)
		}
		file[at] ^= 1
		if _, err := bundleIn(file, key); err == nil {
			t.Errorf("a flip at byte %d passed", at)
		}
		file[at] ^= 1
	}
}

func FuzzRead(f *testing.F) {
	key, file := backup(f, "bundle")
	f.Add(file)
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := bundleIn(data, key); err == nil && got != "bundle" {
			t.Errorf("a changed file passed, with the bundle %q", got)
		}
	})
}
