package artifact

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/internal/backoff"
)

// The size of an image is not known before its pull. So a fetch starts only
// with roomToStart free, and is stopped if it leaves the running application less than roomToLeave.
const (
	roomToStart = 256 << 20
	roomToLeave = 128 << 20
	roomPoll    = 50 * time.Millisecond
)

// withRoom fetches while the disks of these folders have room.
func withRoom(ctx context.Context, fetch func(context.Context) error, folders ...string) error {
	if err := lacksRoom(folders, roomToStart); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for backoff.Sleep(ctx, roomPoll) {
			if err := lacksRoom(folders, roomToLeave); err != nil {
				cancel(err)
			}
		}
	}()
	err := fetch(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, unix.ENOSPC) {
		return full(folders[0])
	}
	return err
}

func lacksRoom(folders []string, least uint64) error {
	for _, folder := range folders {
		var disk unix.Statfs_t
		if unix.Statfs(folder, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < least {
			return full(folder)
		}
	}
	return nil
}

// roomToRestart is ample for the agent's record of an application, and podman's of a container.
const roomToRestart = 16 << 20

// NoRoomToStart names a disk that is too full for an application whose record is in folder, or is empty.
func NoRoomToStart(folder string, source launch.Source) string {
	folders := []string{folder}
	if source.Image != "" {
		folders = append(folders, podmanFolder)
	}
	for _, folder := range folders {
		var disk unix.Statfs_t // Root may use the reserved blocks too.
		if unix.Statfs(folder, &disk) == nil && disk.Bfree*uint64(disk.Bsize) < roomToRestart {
			return fmt.Sprintf("the disk of %s has under %d MiB free, so the application could not be started again", folder, roomToRestart>>20)
		}
	}
	return ""
}

func full(folder string) error {
	return Refusal{fmt.Errorf("the disk of %s is too full: a fetch starts with %d MiB free, and must leave %d MiB; free some space, or choose a larger type", folder, roomToStart>>20, roomToLeave>>20)}
}
