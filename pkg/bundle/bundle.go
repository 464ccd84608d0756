// Package bundle owns the packed form of a folder of configuration code, or of a program.
//
// A bundle is a tar.gz named by its SHA-256. Equal folders have equal Content,
// whatever their owners and times and however they were compressed. Nothing in
// a bundle can reach outside the folder that it is unpacked into.
package bundle

import (
	"encoding/hex"
	"fmt"
	"hash"
	"path"
	"regexp"
	"slices"
	"strings"
)

// IgnoreFile lists, in gitignore's syntax, what Pack leaves out.
const IgnoreFile = ".skeinignore"

var digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// ValidDigest reports whether s has the form that Pack returns, which also
// makes it safe in a file name or URL.
func ValidDigest(s string) bool { return digestPattern.MatchString(s) }

// Digest names the bytes that were written to a SHA-256 hash.
func Digest(h hash.Hash) string { return "sha256:" + hex.EncodeToString(h.Sum(nil)) }

// checkLink accepts a target that climbs first, if at all, and stays inside.
// A later ".." is refused because it would climb from wherever another link
// led: with a -> ".", the target "a/.." is outside.
func checkLink(name, target string) error {
	parts := strings.Split(target, "/")
	for len(parts) > 0 && (parts[0] == ".." || parts[0] == ".") {
		parts = parts[1:]
	}
	reached := path.Join(path.Dir(name), target)
	if target == "" || path.IsAbs(target) || slices.Contains(parts, "..") ||
		reached == ".." || strings.HasPrefix(reached, "../") {
		return fmt.Errorf("link %q points to %q, which may be outside the folder; use a plain relative target inside it, or copy the file in", name, target)
	}
	return nil
}
