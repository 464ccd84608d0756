package bundle

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
)

// rules decides, entry by entry, what a bundle may hold. Pack and Check share
// it, so that a server accepts whatever Pack wrote.
type rules struct {
	kind Kind
	// isFolder is keyed by a hash of the path, which bounds its memory.
	isFolder       map[[16]byte]bool
	files, folders int
	bytes          int64
}

func (r *rules) admit(header *tar.Header) error {
	name := path.Clean(header.Name)
	if len(header.Name) > maxPathBytes || len(header.Linkname) > maxPathBytes {
		return fmt.Errorf("path %.60q… or its target is over %d bytes; shorten it", name, maxPathBytes)
	}
	if !fs.ValidPath(name) {
		return fmt.Errorf("path %q is not a plain UTF-8 path inside the folder", header.Name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return r.claimFolders(name)
	case tar.TypeSymlink:
		if err := checkLink(name, header.Linkname); err != nil {
			return err
		}
	case tar.TypeReg:
		if header.Size > r.kind.maxUnpacked()-r.bytes {
			return r.kind.errUnpackedSize()
		}
		r.bytes += header.Size
	default:
		return fmt.Errorf("%q is not a file, folder or symbolic link", name)
	}
	if r.files++; r.files > MaxFiles {
		return errFileCount
	}
	if err := r.claimFolders(path.Dir(name)); err != nil {
		return err
	}
	if _, taken := r.claim(name, false); taken || name == "." {
		return fmt.Errorf("%q is in the bundle twice", name)
	}
	return nil
}

// claimFolders records that name and its parents are real folders. Nothing may
// lie beneath a link, or its own links would climb from somewhere else.
func (r *rules) claimFolders(name string) error {
	for ; name != "."; name = path.Dir(name) {
		wasFolder, taken := r.claim(name, true)
		if wasFolder {
			break
		}
		if taken {
			return fmt.Errorf("%q is both a folder and a file or link", name)
		}
		if r.folders++; r.folders > MaxFiles {
			return errFileCount
		}
	}
	return nil
}

func (r *rules) claim(name string, folder bool) (wasFolder, taken bool) {
	if r.isFolder == nil {
		r.isFolder = map[[16]byte]bool{}
	}
	key := keyOf(name)
	wasFolder, taken = r.isFolder[key]
	r.isFolder[key] = folder
	return wasFolder, taken
}

func (r *rules) has(name string) bool {
	_, taken := r.isFolder[keyOf(name)]
	return taken
}

func keyOf(name string) [16]byte {
	sum := sha256.Sum256([]byte(name))
	return [16]byte(sum[:16])
}
