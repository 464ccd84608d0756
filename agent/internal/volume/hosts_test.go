//go:build hosts

package volume

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// rig is one volume on a loop device.
type rig struct {
	*testing.T
	agentproto.Volume
	dir, file, loop string
}

func newRig(t *testing.T, filesystem string) *rig {
	r := &rig{T: t, dir: t.TempDir(), file: sparse(t, gigabyte).Name()}
	r.Volume = agentproto.Volume{Name: "data", ID: 7, Device: r.dir + "/device", SizeGB: 1, MountPath: r.dir + "/my-data", Filesystem: filesystem, Attached: true, New: true}
	t.Cleanup(func() {
		_ = exec.Command("sh", "-c", `umount -l "$1"; chattr -i "$1"; losetup -d "$2"`, "-", r.MountPath, r.loop).Run()
	})
	return r
}

func (r *rig) run(argv ...string) string {
	r.Helper()
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		r.Fatalf("%v: %v\n%s", argv, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) plug() {
	r.loop = r.run("losetup", "--find", "--show", r.file)
	r.run("ln", "-sf", r.loop, r.Device)
}

// keep uses a new Keeper each time, as an agent that has restarted would.
func (r *rig) keep(order Order, message string) agentproto.SlotReport {
	r.Helper()
	order.Volumes = []agentproto.Volume{r.Volume}
	k := &Keeper{UnitDir: r.dir + "/units", Reload: func(context.Context) error { return nil }}
	report := k.Keep(r.Context(), command.Runner{StateDir: r.dir, Log: &output.Log{}}, order)
	if !strings.Contains(report.Message, message) || message == "" && report.Message != "" {
		r.Fatalf("got %+v, want the message %q", report, message)
	}
	return report
}

func (r *rig) refusesWrites() {
	r.Helper()
	if os.WriteFile(r.MountPath+"/stray", nil, 0o600) == nil {
		r.Fatal("root can write into the empty mount point")
	}
}

func (r *rig) units() []string {
	found, _ := filepath.Glob(r.dir + "/units/*/*.mount")
	return found
}

func TestHostVolumeIsFormattedOnceAndGrows(t *testing.T) {
	for _, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			r, format := newRig(t, filesystem), Order{MayFormat: true}
			r.keep(format, "has yet to appear")
			r.refusesWrites()
			r.plug()
			r.keep(Order{}, "once a server confirms")
			if report := r.keep(format, "once the cluster has recorded"); report.Mounted || !slices.Equal(report.Formatted, []int{7}) {
				t.Fatalf("after formatting: %+v", report)
			}
			r.New = false
			if !r.keep(Order{}, "").Mounted || len(r.units()) != 1 {
				t.Fatalf("not mounted, or the units are %v", r.units())
			}
			r.run("sh", "-c", "echo kept >"+r.MountPath+"/rows")

			r.Attached = false
			open, _ := os.Open(r.MountPath + "/rows")
			if !r.keep(Order{}, "").Mounted || r.keep(Order{Unmount: true, Detach: true}, "busy").Free {
				t.Fatal("a volume in use was let go")
			}
			open.Close()
			elsewhere := t.TempDir()
			r.run("mount", r.Device, elsewhere)
			r.keep(Order{Unmount: true, Detach: true}, "held elsewhere")
			r.run("umount", elsewhere)
			if !r.keep(Order{Unmount: true, Detach: true}, "").Free || len(r.units()) != 0 {
				t.Fatalf("not free, or the units are %v", r.units())
			}
			r.refusesWrites()

			r.run("losetup", "-d", r.loop)
			r.run("truncate", "-s", "2G", r.file)
			r.plug()
			r.Attached, r.SizeGB, r.New = true, 2, true // as after a restore from before its first use
			r.keep(format, "once the cluster has recorded")
			r.New = false
			r.keep(Order{}, "")
			var stat syscall.Statfs_t
			if err := syscall.Statfs(r.MountPath, &stat); err != nil || int64(stat.Blocks)*stat.Bsize < 1.8e9 || r.run("cat", r.MountPath+"/rows") != "kept" {
				t.Fatalf("it has %d bytes: %v", int64(stat.Blocks)*stat.Bsize, err)
			}
		})
	}
}

func TestHostVolumeThatHoldsAnythingIsLeftAlone(t *testing.T) {
	for message, prepare := range map[string]func(*rig){
		"no known filesystem": func(r *rig) { r.run("sh", "-c", fmt.Sprintf("echo rows | dd of=%s bs=1M seek=3 conv=notrunc", r.file)) },
		"cannot vouch":        func(r *rig) { r.run("dd", "if=/dev/urandom", "of="+r.file, "bs=1M", "count=4", "conv=notrunc") },
		"holds data": func(r *rig) { // Even if the cluster is wrong, and the filesystem has lost its superblock.
			r.Untouched = true
			r.run("mkfs.ext4", "-q", r.file)
			r.run("dd", "if=/dev/urandom", "of="+r.file, "bs=4k", "count=1", "conv=notrunc")
		},
		"data that is no": func(r *rig) {
			r.Untouched = true
			r.run("dd", "if=/dev/urandom", "of="+r.file, "bs=1M", "count=8", "conv=notrunc")
		},
		"holds xfs, not ext4": func(r *rig) { r.run("mkfs.xfs", "-q", r.file) },
		"holds swap":          func(r *rig) { r.run("mkswap", r.file) },
		"may have been used":  func(r *rig) { r.New = false },
		"already holds files": func(r *rig) { r.run("mkdir", "-p", r.MountPath+"/15") },
	} {
		t.Run(message, func(t *testing.T) {
			r := newRig(t, "ext4")
			prepare(r)
			r.plug()
			before := r.run("stat", "-c", "%b %y", r.file)
			if report := r.keep(Order{MayFormat: true}, message); !report.Failing || report.Mounted || len(report.Formatted) > 0 {
				t.Errorf("%+v", report)
			}
			if r.run("sync", r.loop); r.run("stat", "-c", "%b %y", r.file) != before {
				t.Error("the volume was written to")
			}
		})
	}
}
