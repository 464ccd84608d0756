package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/text"
)

const header = "skein-snapshot %d\n"

// keyMark starts a backup's second line, which names its key. No frame starts so.
const keyMark = "key "

// WrongKeyError is state.ErrUnsealed for a backup that names another key than the one given.
type WrongKeyError struct{ Needed string }

func (e *WrongKeyError) Error() string { return "wrong cluster key: it needs key " + e.Needed }
func (e *WrongKeyError) Unwrap() error { return state.ErrUnsealed }

// Write writes the state. With a non-nil openBlob it is a backup, and every
// bundle follows. Raft's own snapshots leave bundles out, since each compaction
// would copy them and servers fetch them from each other anyway.
func Write(w io.Writer, key *state.ClusterKey, view state.View, openBlob func(digest string) (io.ReadCloser, error)) error {
	line := fmt.Appendf(nil, header, state.LevelOf(view))
	key = key.Now()
	if openBlob != nil && state.LevelOf(view) >= level.Third {
		line = fmt.Appendln(line, keyMark+key.ID())
	}
	if _, err := w.Write(line); err != nil {
		return err
	}
	out := &frameWriter{frames{key: key, previous: line}, w}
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

// readHeader returns the lines before the first frame, and the key that they name, if any.
func readHeader(r *bufio.Reader) (lines []byte, keyID string) {
	first, _ := r.ReadSlice('\n')
	lines = bytes.Clone(first)
	if next, _ := r.Peek(len(keyMark)); string(next) == keyMark {
		second, _ := r.ReadSlice('\n')
		return append(lines, second...), text.Line(string(second[len(keyMark):]), 20)
	}
	return lines, ""
}

// Read reverses Write. With a non-nil putBlob it expects a backup.
func Read(r io.Reader, key *state.ClusterKey, putBlob func(digest string, r io.Reader) error) (*state.Store, error) {
	buffered := bufio.NewReader(r)
	line, sealedBy := readHeader(buffered)
	format := Format(line)
	if format == 0 {
		return nil, errors.New("not a Skein snapshot")
	}
	if format > level.Newest {
		return nil, &state.FormatError{What: "the snapshot", Found: format}
	}
	in := &frameReader{frames: frames{key: key.Now(), previous: line}, r: buffered}
	var store *state.Store
	err := in.section(func(r io.Reader) (err error) {
		store, err = state.Load(r)
		return err
	})
	switch named := sealedBy != "" && errors.Is(err, state.ErrUnsealed); {
	case named && sealedBy == key.ID():
		return nil, errors.New("the snapshot is damaged at frame 1")
	case named:
		return nil, &WrongKeyError{sealedBy}
	case err != nil:
		return nil, err
	case putBlob == nil:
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
	line, _ := readHeader(buffered)
	_, err := (&frameReader{frames: frames{key: key, previous: line}, r: buffered}).frame()
	return err == nil
}
