package overlay

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxWrites bounds the list. Later ones are only counted.
const maxWrites = 1000

// incidental matches what an honest run writes in passing: temporary files, logs,
// locks, and the caches of the engines and of the package managers that they ask.
var incidental = regexp.MustCompile(`^(` + strings.Join([]string{
	`/tmp`, `/var/tmp`, `/dev/shm`, `/var/cache`, `/var/log`, `.*/(\.cache|\.ansible|\.ansible_async|\.rpmdb|__pycache__)`,
	`/run/(lock|blkid|mount|lvm|sudo|faillock|xtables\.lock)`, `/etc/\.pwd\.lock`,
	`/(var/lib|run)/puppet(labs)?`, `/opt/puppetlabs/(puppet|facter)/(cache|public)`, `/etc/(puppetlabs/)?puppet/(ssl|devices)`,
	`/var/lib/apt/(lists|periodic)`, `/var/lib/(dnf|rhsm)`, `/(var/lib|usr/lib/sysimage)/rpm/(__db\.\d+|\.[a-z]+\.lock|rpmdb\.sqlite-(shm|wal))`,
}, "|") + `)(/|$)`)

// writes lists what differs from the machine, except in the run's own folder.
func (r *replica) writes(own string) (writes []Write, omitted int, err error) {
	if resolved, err := filepath.EvalSymlinks(own); err == nil {
		own = resolved
	}
	for _, l := range r.layers {
		err := filepath.WalkDir(l.upper, func(upper string, entry fs.DirEntry, err error) error {
			path := filepath.Join(l.path, strings.TrimPrefix(upper, l.upper))
			if err != nil || incidental.MatchString(path) || within(path, own) {
				return err
			}
			info, err := entry.Info()
			switch {
			case err != nil || !differs(upper, info, path):
			case len(writes) < maxWrites:
				writes = append(writes, Write{Path: path, Removed: isWhiteout(info)})
			default:
				omitted++
			}
			return err
		})
		if err != nil {
			return writes, omitted, err
		}
	}
	return writes, omitted, nil
}

// isWhiteout recognises overlayfs's mark for a file that was removed.
func isWhiteout(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && info.Sys().(*syscall.Stat_t).Rdev == 0
}

// differs is false for a file that was only opened for writing, and for a folder that only leads to a write.
func differs(upper string, now fs.FileInfo, path string) bool {
	before, err := os.Lstat(path)
	if err != nil {
		inside, _ := os.ReadDir(upper) // A file has nothing inside.
		return len(inside) == 0
	}
	is, was := now.Sys().(*syscall.Stat_t), before.Sys().(*syscall.Stat_t)
	if is.Mode != was.Mode || is.Uid != was.Uid || is.Gid != was.Gid {
		return true
	}
	if now.IsDir() {
		mark := make([]byte, 1)
		_, err := unix.Getxattr(upper, "trusted.overlay.opaque", mark)
		return err == nil && mark[0] == 'y' // It was removed, and made again.
	}
	return is.Size != was.Size || is.Mtim != was.Mtim
}
