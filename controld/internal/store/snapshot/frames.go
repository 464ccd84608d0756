// Package snapshot owns the file format of Raft snapshots, of backups and of
// the bundles in a data folder.
//
// A file is a header line and then sections: the state, and in a backup each
// bundle. A section is a run of frames and ends with an empty one. Each frame is
// sealed with the cluster key and bound to what precedes it. So a wrong key, a
// flipped bit, a cut-off file and a mix of two files are all noticed, in
// constant memory.
package snapshot

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/store/state"
)

const (
	frameBytes    = 64 << 10
	sealOverhead  = 64
	frameLenBytes = 4
	tagBytes      = 16
)

var errCutShort = errors.New("the snapshot is cut short")

type frames struct {
	key   *state.ClusterKey
	count uint64
	// previous is the header line, and then the authentication tag of the last frame.
	previous []byte
}

func (f *frames) advance(sealed []byte) {
	f.count++
	f.previous = sealed[len(sealed)-tagBytes:]
}

type frameWriter struct {
	frames
	w io.Writer
}

func (f *frameWriter) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, frameBytes) {
		if err := f.frame(part); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (f *frameWriter) frame(p []byte) error {
	sealed := f.key.Seal(p, f.previous)
	f.advance(sealed)
	_, err := f.w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(sealed))), sealed...))
	return err
}

func (f *frameWriter) section(write func(io.Writer) error) error {
	if err := write(f); err != nil {
		return err
	}
	return f.frame(nil)
}

type frameReader struct {
	frames
	r       io.Reader
	pending []byte
	ended   bool
}

// Read returns io.EOF at the end of each section.
func (f *frameReader) Read(p []byte) (int, error) {
	if len(f.pending) == 0 && !f.ended {
		var err error
		if f.pending, err = f.frame(); err != nil {
			return 0, err
		}
		f.ended = len(f.pending) == 0
	}
	if f.ended {
		return 0, io.EOF
	}
	n := copy(p, f.pending)
	f.pending = f.pending[n:]
	return n, nil
}

func (f *frameReader) frame() ([]byte, error) {
	var length [frameLenBytes]byte
	if err := f.fill(length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > frameBytes+sealOverhead {
		return nil, fmt.Errorf("the snapshot is damaged at frame %d", f.count+1)
	}
	sealed := make([]byte, size)
	if err := f.fill(sealed); err != nil {
		return nil, err
	}
	plain, err := f.key.Open(sealed, f.previous)
	if err != nil && f.count > 0 {
		return nil, fmt.Errorf("the snapshot is damaged at frame %d", f.count+1)
	} else if err != nil {
		return nil, err
	}
	f.advance(sealed)
	return plain, nil
}

func (f *frameReader) fill(p []byte) error {
	_, err := io.ReadFull(f.r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

func (f *frameReader) section(read func(io.Reader) error) error {
	f.ended = false
	if err := read(f); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, f)
	return err
}
