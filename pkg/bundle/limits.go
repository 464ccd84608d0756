package bundle

import (
	"errors"
	"fmt"
)

// The limits of one bundle. A program may be larger than configuration code.
const (
	MaxPackedBytes          = 64 << 20
	MaxUnpackedBytes        = 512 << 20
	MaxProgramPackedBytes   = 256 << 20
	MaxProgramUnpackedBytes = 1 << 30
	MaxFiles                = 50_000

	maxPathBytes = 1024
)

// Kind is what a bundle holds, which decides its limits.
type Kind int

// The kinds. A packed bundle does not say which it is.
const (
	// Code is for a configuration engine.
	Code Kind = iota
	// Program is for `engine: files`.
	Program
)

// MaxPacked is the most bytes that a packed bundle of this kind has.
func (k Kind) MaxPacked() int64 {
	if k == Program {
		return MaxProgramPackedBytes
	}
	return MaxPackedBytes
}

func (k Kind) maxUnpacked() int64 {
	if k == Program {
		return MaxProgramUnpackedBytes
	}
	return MaxUnpackedBytes
}

// ErrTooLarge is returned for a bundle past one of its limits.
var ErrTooLarge = errors.New("the bundle is too large")

var errFileCount = overLimit(fmt.Sprintf("%d files", MaxFiles))

func (k Kind) errUnpackedSize() error {
	return overLimit(fmt.Sprintf("%d MiB unpacked", k.maxUnpacked()>>20))
}

func overLimit(limit string) error {
	return fmt.Errorf("%w: the limit is %s; list what machines do not need in %s", ErrTooLarge, limit, IgnoreFile)
}

// packedCounter fails once more than its kind's limit has been written to it.
type packedCounter struct {
	kind  Kind
	total int64
}

func (c *packedCounter) Write(p []byte) (int, error) {
	if c.total += int64(len(p)); c.total > c.kind.MaxPacked() {
		return 0, overLimit(fmt.Sprintf("%d MiB packed", c.kind.MaxPacked()>>20))
	}
	return len(p), nil
}
