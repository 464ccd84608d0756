package system

import (
	"os"
	"strconv"
	"strings"
)

// InstanceIDs says which instance this is, by each source that knows. None of
// it comes from the disk, so a copy of the disk gives other answers.
func InstanceIDs() map[string]string {
	read := func(path string) string {
		content, _ := os.ReadFile(path) // A source that is not there knows nothing.
		return strings.TrimSpace(string(content))
	}
	ids := map[string]string{}
	// Linode puts the instance's id there.
	if serial, err := strconv.Atoi(read("/sys/class/dmi/id/product_serial")); err == nil && serial > 0 {
		ids["serial"] = strconv.Itoa(serial)
	}
	// The two words are what cloud-init says when it has found no id.
	if id := read("/run/cloud-init/.instance-id"); id != "" && id != "iid-datasource-none" && id != "nocloud" {
		ids["cloud-init"] = id
	}
	return ids
}
