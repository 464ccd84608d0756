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
	if v.Noisy { // Filling all of it would take too long. The agent reads the start, among other places.
		c.onDisk(in, v, `test -e "$file" || head -c 64M /dev/urandom >"$file"`)
	}
	c.onDisk(in, v, `truncate -s "$size" "$file"; mknod "$node" b $(stat -c '%Hr %Lr' "$(losetup --find --show "$file")")`)
	c.t.Cleanup(func() { c.Unplug(in, v) })
}

func (c *cloud) Unplug(in linodesim.Instance, v linodesim.Volume) {
	c.onDisk(in, v, `rm -f "$node"; losetup -n -O NAME -j "$file" | xargs -r losetup -d`)
}
