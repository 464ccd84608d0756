package overlay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// leastRoom is what a run may write even on a machine that is short of memory.
const leastRoom = 64 << 20

// replica is the copy of the machine.
type replica struct {
	// space is the tmpfs that holds all the rest, and root is the copy's own.
	space, root string
	layers      []layer
}

// layer holds, in upper, what was written to the mount at path.
type layer struct{ path, upper string }

// build moves this thread to a namespace of its own, and makes the copy there.
func build(scratch string) (*replica, error) {
	mounts, err := leaveHost()
	if err != nil {
		return nil, err
	}
	table, err := os.ReadFile("/proc/thread-self/mounts")
	if err != nil {
		return nil, err
	}
	if scratch, err = filepath.EvalSymlinks(scratch); err != nil {
		return nil, err
	}
	r := &replica{space: filepath.Join(scratch, "overlay"), root: filepath.Join(scratch, "overlay", "root")}
	if err := os.MkdirAll(r.space, 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mount("skein", r.space, "tmpfs", 0, fmt.Sprintf("mode=700,size=%d", room())); err != nil {
		return nil, fmt.Errorf("mount a tmpfs: %w", err)
	}
	if err := os.Mkdir(r.root, 0o700); err != nil {
		return nil, err
	}
	for _, m := range mounts {
		if err := r.add(m); err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.path, err)
		}
	}
	if len(r.layers) == 0 || r.layers[0].path != "/" {
		return nil, errors.New("the root folder is not in the mount table")
	}
	if err := unix.Mount(scratch, r.root+scratch, "", unix.MS_BIND, ""); err != nil {
		return nil, fmt.Errorf("mount %s: %w", scratch, err)
	}
	r.passSockets()
	return r, r.disguise(table)
}

// leaveHost returns the machine's mounts. No mount that follows reaches the machine.
func leaveHost() ([]mount, error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return nil, fmt.Errorf("make a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, fmt.Errorf("detach the mount namespace: %w", err)
	}
	mounts, err := readMounts()
	if err != nil {
		return nil, err
	}
	// What is mounted on first use would look empty.
	for _, m := range mounts {
		if m.kind == "autofs" && !ofKernel(m.path) {
			_, _ = os.Stat(m.path + "/.") // If that fails, it is empty on the machine too.
		}
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("detach the mount namespace: %w", err)
	}
	return readMounts()
}

func ofKernel(path string) bool {
	return within(path, "/proc", "/sys", "/dev") && !within(path, "/dev/shm")
}

// room leaves the workload half of the memory that is free.
func room() uint64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return leastRoom
	}
	memory, err := proc.Meminfo()
	if err != nil || memory.MemAvailableBytes == nil {
		return leastRoom
	}
	return max(leastRoom, *memory.MemAvailableBytes/2)
}

// overflow fails a run whose writes may have failed where the machine's would not.
func (r *replica) overflow() error {
	var space unix.Statfs_t
	if err := unix.Statfs(r.space, &space); err != nil || space.Bavail > 0 {
		return err
	}
	return errors.New("the dry run wrote more than its overlay holds, which is half of the free memory; have it write less")
}

// add gives the copy one mount: as an overlay, or read-only if it cannot be one, as FAT cannot.
func (r *replica) add(m mount) error {
	handle := m.open()
	if handle == nil {
		return nil
	}
	defer handle.Close()
	// This name needs no escaping in the options.
	source, target := fmt.Sprintf("/proc/self/fd/%d", handle.Fd()), r.root+m.path
	info, err := handle.Stat()
	switch {
	case err != nil:
		return err
	case m.kind == "autofs", info.Mode().Type() == fs.ModeSocket && commandsSystemd(m.path):
		return nil
	case m.path == "/":
		return r.addLayer(m, source, info)
	case info.IsDir() && m.flags&unix.MS_RDONLY == 0 && !ofKernel(m.path) && r.addLayer(m, source, info) == nil:
		return nil
	}
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); errors.Is(err, fs.ErrNotExist) {
		return nil // It has left the machine meanwhile, or lies in a mount that is not copied.
	} else if err != nil {
		return err
	}
	return unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|m.flags, "")
}

func (r *replica) addLayer(m mount, source string, info fs.FileInfo) error {
	dir := filepath.Join(r.space, m.id)
	upper := filepath.Join(dir, "upper")
	if err := errors.Join(os.MkdirAll(upper, 0o700), os.Mkdir(filepath.Join(dir, "work"), 0o700)); err != nil {
		return err
	}
	// The top folder of an overlay looks as the upper one does.
	owner := info.Sys().(*syscall.Stat_t)
	if err := errors.Join(os.Chown(upper, int(owner.Uid), int(owner.Gid)), os.Chmod(upper, info.Mode()), os.Chtimes(upper, info.ModTime(), info.ModTime())); err != nil {
		return err
	}
	for _, name := range []string{"security.selinux", "system.posix_acl_access", "system.posix_acl_default"} {
		value := make([]byte, 4096)
		if size, err := unix.Getxattr(source, name, value); err == nil {
			_ = unix.Setxattr(upper, name, value[:size], 0) // Not every tmpfs takes them.
		}
	}
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer handle.Close()
	short := "/proc/self/fd/" + strconv.Itoa(int(handle.Fd()))
	options := strings.Join([]string{"lowerdir=" + source, "upperdir=" + short + "/upper", "workdir=" + short + "/work"}, ",")
	if err := unix.Mount(m.source, r.root+m.path, "overlay", m.flags, options); err != nil {
		return err
	}
	r.layers = append(r.layers, layer{m.path, upper})
	return nil
}

// disguise gives the tools the machine's own answers to "is this a chroot?" and
// "what is mounted?". A playbook may skip tasks by either.
func (r *replica) disguise(table []byte) error {
	link, mounts := filepath.Join(r.space, "link"), filepath.Join(r.space, "mounts")
	if err := errors.Join(os.Symlink("/", link), os.WriteFile(mounts, table, 0o444)); err != nil {
		return err
	}
	for path, with := range map[string]string{"/proc/1/root": link, "/proc/mounts": mounts, "/etc/mtab": mounts} {
		// Only these calls can mount over a link. Before Linux 5.2, the tools see the overlay.
		if tree, err := unix.OpenTree(unix.AT_FDCWD, with, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW); err == nil {
			_ = unix.MoveMount(tree, "", unix.AT_FDCWD, r.root+path, unix.MOVE_MOUNT_F_EMPTY_PATH)
			_ = unix.Close(tree)
		}
	}
	return nil
}
