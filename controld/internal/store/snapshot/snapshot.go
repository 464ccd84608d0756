package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
)

const header = "skein-snapshot %d\n"

// Write writes the state. With a non-nil openBlob it is a backup, and every
// bundle follows. Raft's own snapshots leave bundles out, since each compaction
// would copy them and servers fetch them from each other anyway.
func Write(w io.Writer, key *state.ClusterKey, view state.View, openBlob func(digest string) (io.ReadCloser, error)) error {
	line := fmt.Appendf(nil, header, state.LevelOf(view))
	if _, err := w.Write(line); err != nil {
		return err
	}
	out := &frameWriter{frames{key: key.Now(), previous: line}, w}
	if err := out.section(view.Save); err != nil || openBlob == nil {
		return err
	}
	for _, blob := range state.Blobs.List(view) {
		err := out.section(func(w io.Writer) error {
			r, err := openBlob(blob.Name)
			if err != nil {
				return err
			}
			defer r.Close()
			_, err = io.Copy(w, r)
			return err
		})
		if err != nil {
			return fmt.Errorf("bundle %s: %w", blob.Name, err)
		}
	}
	return nil
}

// Format reads a snapshot's first line. It is zero for any other line.
func Format(line []byte) (format int) {
	if _, err := fmt.Sscanf(string(line), header, &format); err != nil {
		return 0
	}
	return format
}

// Read reverses Write. With a non-nil putBlob it expects a backup.
func Read(r io.Reader, key *state.ClusterKey, putBlob func(digest string, r io.Reader) error) (*state.Store, error) {
	buffered := bufio.NewReader(r)
	line, _ := buffered.ReadSlice('\n')
	format := Format(line)
	if format == 0 {
		return nil, errors.New("not a Skein snapshot")
	}
	if format > level.Newest {
		return nil, &state.FormatError{What: "the snapshot", Found: format}
	}
	in := &frameReader{frames: frames{key: key.Now(), previous: bytes.Clone(line)}, r: buffered}
	var store *state.Store
	err := in.section(func(r io.Reader) (err error) {
		store, err = state.Load(r)
		return err
	})
	if err != nil {
		return nil, err
	} else if putBlob == nil {
		return store, nil
	}
	for _, blob := range state.Blobs.List(store.View()) {
		if err := in.section(func(r io.Reader) error { return putBlob(blob.Name, r) }); err != nil {
			return nil, fmt.Errorf("bundle %s: %w", blob.Name, err)
		}
	}
	if _, err := buffered.ReadByte(); err == nil {
		return nil, errors.New("the snapshot is damaged: more data follows its end")
	}
	return store, nil
}

// Opens reports whether a key is the one that sealed a snapshot, by its first frame.
func Opens(r io.Reader, key *state.ClusterKey) bool {
	buffered := bufio.NewReader(r)
	line, _ := buffered.ReadSlice('\n')
	_, err := (&frameReader{frames: frames{key: key, previous: bytes.Clone(line)}, r: buffered}).frame()
	return err == nil
}
