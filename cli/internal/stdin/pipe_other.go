//go:build !linux

package stdin

import (
	"os"
	"sync/atomic"
)

// peeker reads one byte, which is the only way to ask that every system has.
func peeker(pipe *os.File) func() status {
	var known atomic.Int32
	go func() {
		if n, _ := pipe.Read(make([]byte, 1)); n > 0 {
			known.Store(int32(hasData))
		} else {
			known.Store(int32(ended))
		}
	}()
	return func() status { return status(known.Load()) }
}

// isOutputOfAnother cannot be known here.
func isOutputOfAnother(*os.File) bool { return false }
