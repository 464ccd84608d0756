package volume

import (
	"os"
	"slices"

	"github.com/skein-fleet/skein/internal/agentproto"
)

func exists(device string) bool {
	_, err := os.Stat(device)
	return err == nil
}

// Locate returns the volumes with the devices that they have now, and those of
// the devices that are new. A renamed volume keeps its old one until the machine boots.
func Locate(ordered []agentproto.Volume) (volumes []agentproto.Volume, moved []string) {
	volumes = slices.Clone(ordered)
	for i, v := range ordered {
		another := slices.ContainsFunc(ordered, func(other agentproto.Volume) bool { return other.Device == v.NextDevice })
		if v.NextDevice != "" && !another && exists(v.NextDevice) {
			volumes[i].Device, volumes[i].NextDevice, moved = v.NextDevice, "", append(moved, v.NextDevice)
		}
	}
	return volumes, moved
}

// Unseen reports whether a volume that is only attached lacks its device. Linode can call it ready before that.
func Unseen(volumes []agentproto.Volume) bool {
	return slices.ContainsFunc(volumes, func(v agentproto.Volume) bool { return v.MountPath == "" && !exists(v.Device) })
}
