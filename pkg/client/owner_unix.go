//go:build unix

package client

import (
	"io/fs"
	"os"
	"syscall"
)

// isOwn is false under sudo, where replacing a user's file would take it from them.
func isOwn(file fs.FileInfo) bool { return int(file.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }
