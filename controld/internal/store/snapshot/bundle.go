package snapshot

import (
	"bufio"
	"io"

	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// bundleHeader starts a sealed bundle, which is one section. No gzip file starts so.
const bundleHeader = "skein-bundle 2\n"

// SealBundle writes a packed bundle as it is kept in a data folder.
func SealBundle(w io.Writer, key *state.ClusterKey, packed io.Reader) error {
	if _, err := io.WriteString(w, bundleHeader); err != nil {
		return err
	}
	out := &frameWriter{frames{key: key.Now(), previous: []byte(bundleHeader)}, w}
	return out.section(func(w io.Writer) error {
		_, err := io.Copy(w, packed)
		return err
	})
}

// OpenBundle reverses SealBundle. A bundle from before level 2 is not sealed, and is read as it is.
func OpenBundle(file io.Reader, key *state.ClusterKey) (packed io.Reader, sealed bool) {
	buffered := bufio.NewReader(file)
	if start, _ := buffered.Peek(len(bundleHeader)); string(start) != bundleHeader {
		return buffered, false
	}
	_, _ = buffered.Discard(len(bundleHeader)) // It is in the buffer.
	return &frameReader{frames: frames{key: key.Now(), previous: []byte(bundleHeader)}, r: buffered}, true
}
