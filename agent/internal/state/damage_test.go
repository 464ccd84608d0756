package state

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func TestNoFlippedBitChangesTheStateUnnoticed(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	store, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if err := store.Update(func(*State) {}); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "state.json")
	data, _ := os.ReadFile(path)
	for i := range data {
		data[i] ^= 1 << (i % 8)
		read := &Store{path: path}
		if err := read.decode(data); err == nil && !reflect.DeepEqual(read.state, store.Get()) {
			t.Errorf("a flip in byte %d went unnoticed", i)
		} else if err != nil && !strings.Contains(err.Error(), remedy) {
			t.Errorf("a flip in byte %d gives no remedy: %v", i, err)
		}
		data[i] ^= 1 << (i % 8)
	}
}
