package system

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/internal/backoff"
)

// AwaitExit returns once a process has exited, or ctx has ended. It need not be the agent's child.
func AwaitExit(ctx context.Context, pid int) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil { // It has gone, or the kernel is older than 5.3.
		for !errors.Is(unix.Kill(pid, 0), unix.ESRCH) && backoff.Sleep(ctx, 100*time.Millisecond) { //nolint:revive // The condition is the work.
		}
		return
	}
	_ = unix.SetNonblock(fd, true) // Every descriptor takes that.
	process := os.NewFile(uintptr(fd), "pidfd")
	defer process.Close()
	defer context.AfterFunc(ctx, func() { _ = process.Close() })()
	if raw, err := process.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return ready > 0
		})
	}
}
