package names

import (
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
)

// VolumeLabel fits Linode's rule: at most 32 characters, a letter first, and no
// two hyphens together. It follows from names alone, so a cluster that is
// restored from before a volume was made finds it again.
func VolumeLabel(cluster, slot, volume string) string {
	const hashed, room = 12, 32 - 12 - 1
	name := slot + "-" + volume
	if name[0] < 'a' {
		name = "v" + name
	}
	words := strings.FieldsFunc(name[:min(len(name), room)], func(r rune) bool { return r == '-' })
	return strings.Join(append(words, revision.Hash([]string{cluster, slot, volume})[:hashed]), "-")
}

// SlotTag marks a slot's reserved address, which has no label.
func SlotTag(cluster, slot string) string {
	return "skein-slot-" + revision.Hash([]string{cluster, slot})
}
