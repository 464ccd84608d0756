package bundle

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
)

// Content names what a packed bundle unpacks to. Unlike a digest, it depends
// neither on the compressor nor on the archive's format and order.
//
// Programs of different releases compare these, so the method must never change.
func Content(packed io.Reader) (string, error) { return Program.Content(packed) }

// Content is the function Content, within this kind's limits.
func (k Kind) Content(packed io.Reader) (string, error) {
	return contentOf(k, func(each visitor) error { return k.read(packed, each) })
}

// visitor is given each entry of a bundle, with a file's bytes.
type visitor func(*tar.Header, io.Reader) error

func contentOf(kind Kind, walk func(visitor) error) (string, error) {
	var entries []string
	seen := rules{kind: kind}
	err := walk(func(header *tar.Header, content io.Reader) error {
		sum := sha256.New()
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeSymlink:
			fmt.Fprintf(sum, "link\x00%s\x00%s", name, header.Linkname)
		case tar.TypeReg:
			fmt.Fprintf(sum, "%o\x00%s\x00", uint32(fileMode(fs.FileMode(header.Mode))), name)
			if _, err := io.Copy(sum, content); err != nil {
				return err
			}
		default:
			return seen.admit(header)
		}
		entries = append(entries, string(sum.Sum(nil)))
		return seen.admit(header)
	})
	if err != nil {
		return "", err
	}
	// A folder counts the same whether it is listed or only implied.
	for key, isFolder := range seen.isFolder {
		if isFolder {
			sum := sha256.Sum256(append([]byte("folder\x00"), key[:]...))
			entries = append(entries, string(sum[:]))
		}
	}
	slices.Sort(entries)
	all := sha256.New()
	for _, entry := range entries {
		all.Write([]byte(entry))
	}
	return Digest(all), nil
}
