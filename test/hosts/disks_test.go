//go:build hosts

package hosts

import (
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// deviceLag is how long after Linode calls a volume ready its device appears.
const deviceLag = 2 * time.Second

// disksOf is the folder that a host sees as /dev/disk/by-id.
func disksOf(ip string) string { return filepath.Join(workDir, ip+"-disks") }

func (c *cloud) onDisk(in linodesim.Instance, v linodesim.Volume, script string) {
	file := filepath.Join(workDir, fmt.Sprintf("volume-%s-%d", strings.TrimPrefix(c.url, "http://"), v.ID))
	node := filepath.Join(disksOf(in.PublicIPv4), path.Base(v.Device()))
	if _, err := output(exec.Command("bash", "-ec", `file=$1 node=$2 size=$3; `+script, "-", file, node, fmt.Sprint(v.SizeGB, "G"))); err != nil {
		c.t.Error(err)
	}
}

// Plug gives a host a loop device over a sparse file, which outlives it.
func (c *cloud) Plug(in linodesim.Instance, v linodesim.Volume) {
	time.Sleep(deviceLag)
	if v.Noisy { // Filling all of it would take too long, so this fills the pieces of 64 KiB that the agent reads.
		c.onDisk(in, v, `test ! -e "$file" || exit 0
			fill() { dd if=/dev/urandom of="$file" bs=64K seek=$1 count=$2 conv=notrunc iflag=fullblock status=none; }
			pieces=$((${size%G} << 14)); fill 0 256; fill $((pieces - 256)) 256
			for at in $(seq 0 $((pieces / 1024)) $((pieces - 1))); do fill $at 1; done`)
	}
	c.onDisk(in, v, `truncate -s "$size" "$file"; mknod "$node" b $(stat -c '%Hr %Lr' "$(losetup --find --show "$file")")`)
	c.t.Cleanup(func() { c.Unplug(in, v) })
}

func (c *cloud) Unplug(in linodesim.Instance, v linodesim.Volume) {
	c.onDisk(in, v, `rm -f "$node"; losetup -n -O NAME -j "$file" | xargs -r losetup -d`)
}
