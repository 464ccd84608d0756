package overlay

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// mount is one line of the machine's mount table.
type mount struct {
	id, path, kind, source string
	flags                  uintptr
}

var (
	mountFlags = map[string]uintptr{"ro": unix.MS_RDONLY, "nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC}
	escaped    = regexp.MustCompile(`\\[0-3][0-7]{2}`)
)

// readMounts returns this thread's mounts, each before those below it.
func readMounts() ([]mount, error) {
	table, err := os.ReadFile("/proc/thread-self/mountinfo")
	var mounts []mount
	for line := range strings.Lines(string(table)) {
		before, after, _ := strings.Cut(line, " - ")
		place, origin := strings.Split(before, " "), strings.Split(after, " ")
		if len(place) < 6 || len(origin) < 2 {
			return nil, fmt.Errorf("cannot read the line %q of the mount table", line)
		}
		m := mount{id: place[0], path: unescape(place[4]), kind: origin[0], source: unescape(origin[1])}
		for option := range strings.SplitSeq(place[5], ",") {
			m.flags |= mountFlags[option]
		}
		mounts = append(mounts, m)
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return cmp.Compare(a.path, b.path) })
	return mounts, err
}

func unescape(s string) string {
	return escaped.ReplaceAllStringFunc(s, func(code string) string {
		char, _ := strconv.ParseUint(code[1:], 8, 8) // The pattern admits nothing else.
		return string([]byte{byte(char)})
	})
}

// open returns a handle on the mount, or nil if root cannot see it: it lies
// under another, or it is a user's own FUSE mount.
func (m mount) open() *os.File {
	handle, err := os.OpenFile(m.path, unix.O_PATH, 0)
	if err != nil {
		return nil
	}
	about, _ := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", handle.Fd())) // Failing that, nothing matches.
	if _, err := handle.Stat(); err != nil || !bytes.Contains(about, []byte("mnt_id:\t"+m.id+"\n")) {
		_ = handle.Close()
		return nil
	}
	return handle
}

// within reports whether path is one of the folders, or lies in one.
func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}
