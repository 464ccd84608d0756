//go:build hosts

package hosts

import (
	"net"
	"testing"
)

// switchIP is the test process's address on the bridge that joins all hosts.
const switchIP = "192.0.2.254"

// A bridge that is given no MAC address takes the lowest of its ports'. One
// test's new host would then cut off all others until their ARP entries expire.
const makeSwitch = `ip link add br0 address 02:00:00:00:00:01 up type bridge
	ip addr add ` + switchIP + `/24 dev br0
	ip addr add 192.168.255.254/17 dev br0`

func TestHostSwitchKeepsItsAddressWhenAHostJoins(t *testing.T) {
	address := func() string {
		bridge, err := net.InterfaceByName("br0")
		must(t, err)
		return bridge.HardwareAddr.String()
	}
	before := address()
	local(t, "ip", "link", "add", "lowest", "address", "00:00:00:00:00:01", "master", "br0", "type", "veth")
	defer local(t, "ip", "link", "delete", "lowest")
	if after := address(); after != before {
		t.Errorf("the switch's address changed from %s to %s", before, after)
	}
}
