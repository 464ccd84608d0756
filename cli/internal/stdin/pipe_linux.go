package stdin

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// peeker takes nothing from the pipe, which may hold the rest of the shell's own script.
func peeker(pipe *os.File) func() status {
	fd := int(pipe.Fd())
	return func() status {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); ready == 0 || err != nil {
			return idle
		}
		if waiting, _ := unix.IoctlGetInt(fd, unix.TIOCINQ); waiting > 0 {
			return hasData
		}
		return ended
	}
}

// isOutputOfAnother is true in a shell's pipeline. CI runners and sshd hold their end under another number.
func isOutputOfAnother(pipe *os.File) bool {
	// Links are compared, since a stat would wait for any file system that hangs.
	own, err := os.Readlink(fmt.Sprint("/proc/self/fd/", pipe.Fd()))
	processes, _ := filepath.Glob("/proc/[0-9]*")
	return err == nil && slices.ContainsFunc(processes, func(process string) bool {
		output, _ := os.Readlink(process + "/fd/1")
		return output == own
	})
}
