//go:build !unix

package client

import "io/fs"

// isOwn is true, since a file here takes its rights from its folder.
func isOwn(fs.FileInfo) bool { return true }
