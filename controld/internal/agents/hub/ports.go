package hub

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxPorts bounds the readiness ports of one machine that are tried.
const maxPorts = 3

// ReadinessPorts returns the addresses at which a peer can try the ports that a machine's checks use.
// A nil peer is a server. Elsewhere than on the machine's own network, its private addresses are somebody else's.
func ReadinessPorts(m, peer *v1.Machine) (addresses []string) {
	var ports []int
	for _, c := range m.Spec.Readiness {
		if c.HTTP != nil {
			ports = append(ports, c.HTTP.Port)
		} else if c.TCP != nil {
			ports = append(ports, c.TCP.Port)
		}
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	in := &m.Status.Instance
	hosts := []string{in.PublicIPv4}
	if peer != nil && networkOf(peer) == networkOf(m) {
		hosts = append(hosts, in.PrivateIP, in.VPCAddress)
	}
	for _, host := range slices.DeleteFunc(hosts, func(host string) bool { return host == "" }) {
		for _, port := range ports[:min(len(ports), maxPorts)] {
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(port)))
		}
	}
	return addresses
}

// network is equal for machines that can use each other's private addresses.
type network struct {
	region  string
	subnet  int
	private bool
}

func networkOf(m *v1.Machine) network {
	v := lifecycle.Provider(m)
	return network{v.Region, cmp.Or(v.VPC, &v1.VPC{}).SubnetID, m.Status.Instance.PrivateIP != ""}
}
