package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/skein-fleet/skein/agent/internal/command"
)

// blkid's status when it recognises nothing. It is the same for a device that it cannot read.
const statusNothing = 2

// sizeOf returns the size of a device that is there and can be read.
func sizeOf(device string) (int64, error) {
	file, err := os.Open(device)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, pending(device + " has yet to appear")
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil && size == 0 {
		return 0, pending(device + " cannot be read yet")
	}
	return size, err
}

// probe names what the device holds, or returns "" if blkid knows nothing on it.
func (j job) probe(ctx context.Context) (holds string, err error) {
	found := map[string]string{}
	err = j.commands.Run(ctx, command.Command{Argv: []string{"blkid", "--probe", "--output", "export", j.Device}, Probe: true, Stdout: func(line string) {
		key, value, _ := strings.Cut(line, "=")
		found[key] = value
	}})
	switch failure, _ := errors.AsType[*command.Error](err); {
	case command.Status(err) == statusNothing && failure.Tail == "":
		return "", nil
	case err != nil:
		return "", fmt.Errorf("blkid cannot tell what %s holds: %w", j.Device, err)
	case found["PTTYPE"] != "":
		return "a partition table", nil
	case found["TYPE"] == "":
		return "something that blkid does not name", nil
	}
	return found["TYPE"], nil
}

// block is the unit in which a device is judged.
const block = 4 << 10

func zeros(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }

func uniform(b []byte) bool { return bytes.Count(b, b[:1]) == len(b) }

// noise reports whether a block is random, as unwritten space is after decryption.
// Text, headers and tables repeat some byte far more often than chance does.
func noise(b []byte) bool {
	const chance = 4 * block / 256
	var counts [256]int
	for _, c := range b {
		counts[c]++
	}
	return slices.Max(counts[:]) <= chance
}

// blank reports whether a device's blocks are empty at both ends, where formats keep
// their headers, and at a thousand places between. Reading all of it could take hours.
func blank(device string, empty func([]byte) bool) (bool, error) {
	const piece, ends, samples = 64 << 10, 16 << 20, 1024
	size, err := sizeOf(device)
	if err != nil {
		return false, err
	}
	file, err := os.Open(device)
	if err != nil {
		return false, err
	}
	defer file.Close()
	buffer, stride := make([]byte, piece), max(size/samples/piece, 1)*piece
	for at := int64(0); at < size; {
		part := buffer[:min(piece, size-at)]
		if _, err := file.ReadAt(part, at); err != nil {
			return false, err
		}
		for b := range slices.Chunk(part, block) {
			if !empty(b) {
				return false, nil
			}
		}
		if at += piece; at >= ends && at < size-ends {
			at = min((at+stride-1)/stride*stride, size-ends)
		}
	}
	return true, nil
}

// inUse reports whether anything has mounted or claimed a device, in any namespace.
func inUse(device string) bool {
	file, err := os.OpenFile(device, os.O_RDONLY|os.O_EXCL, 0)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, syscall.EBUSY)
}
