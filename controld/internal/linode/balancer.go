package linode

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

func (c *Client) listNodes(ctx context.Context, b cloud.Balancer) ([]cloud.Node, error) {
	found, err := c.api.ListNodeBalancerNodes(ctx, b.ID, b.ConfigID, listing(0, nil))
	var nodes []cloud.Node
	for i := range found {
		nodes = append(nodes, toNode(&found[i]))
	}
	return nodes, err
}

// portLife is how long a change to a NodeBalancer or its config can go unnoticed.
const portLife = 5 * time.Second

// port falls back on what it last knew, unless the port is gone.
func (c *Client) port(ctx context.Context, s *session, b cloud.Balancer) (cloud.Port, error) {
	port, err := s.ports.get(b, ago(portLife), func(cloud.Port) (cloud.Port, error) { return c.readPort(ctx, b) })
	if err != nil && port.Check != "" && exchangeOf(ctx).explain(err).Fault == cloud.Outage {
		return port, nil
	}
	return port, err
}

func (c *Client) readPort(ctx context.Context, b cloud.Balancer) (cloud.Port, error) {
	config, err := c.api.GetNodeBalancerConfig(ctx, b.ID, b.ConfigID)
	if err != nil || config.ID == 0 {
		return cloud.Port{}, cmp.Or(err, errWrongAnswer)
	}
	return cloud.Port{
		UDP: config.Protocol == linodego.ProtocolUDP, Check: cmp.Or(string(config.Check), cloud.CheckNone),
		CheckPath: config.CheckPath, CheckInterval: time.Duration(config.CheckInterval) * time.Second,
	}, nil
}

func (c *Client) readBalancer(ctx context.Context, id int) (cloud.NodeBalancer, error) {
	nb, err := c.api.GetNodeBalancer(ctx, id)
	if err != nil || nb.ID == 0 {
		return cloud.NodeBalancer{}, cmp.Or(err, errWrongAnswer)
	}
	if nb.BackendConnectivity == nil { // It may show only there, or nowhere.
		if beta, err := c.beta.GetNodeBalancer(ctx, id); err == nil {
			nb.BackendConnectivity = beta.BackendConnectivity
		}
	}
	return cloud.NodeBalancer{
		Region: nb.Region, Connectivity: string(orZero(nb.BackendConnectivity)), Premium: strings.HasPrefix(string(nb.Type), "premium"),
	}, nil
}

// addNode looks first, because Linode may accept the same node twice. Where the
// NodeBalancer does not say which kind of address it takes, each is offered in turn.
func (c *Client) addNode(ctx context.Context, s *session, call cloud.Call) (cloud.Node, error) {
	b, backend, want := call.Balancer, call.Backend, call.Node
	nb, err := s.balancers.get(b.ID, ago(portLife), func(cloud.NodeBalancer) (cloud.NodeBalancer, error) { return c.readBalancer(ctx, b.ID) })
	if err != nil {
		return cloud.Node{}, err
	}
	if nb.Region != backend.Region { // Linode may accept the node all the same.
		return cloud.Node{}, newError(cloud.Invalid, fmt.Sprintf("NodeBalancer %d is in %s, and the machine is in %s; name one in %[3]s", b.ID, nb.Region, backend.Region))
	}
	kinds, err := nb.Addresses(cloud.Network{PrivateIP: backend.PrivateIP != "", VPC: backend.SubnetID != 0})
	if err != nil {
		return cloud.Node{}, newError(cloud.Invalid, fmt.Sprintf("NodeBalancer %d cannot reach the machine: %v", b.ID, err))
	}
	port, err := c.port(ctx, s, b)
	if err != nil {
		return cloud.Node{}, err
	}
	if want.Mode = cmp.Or(want.Mode, cloud.ModeAccept); port.UDP {
		want.Mode = ""
	}
	nodes, err := c.listNodes(ctx, b)
	if err != nil {
		return cloud.Node{}, err
	}
	for _, kind := range kinds {
		var node cloud.Node
		if node, err = c.addNodeAt(ctx, call, want, kind, nodes); err == nil || exchangeOf(ctx).explain(err).Fault != cloud.Invalid {
			return node, err
		}
	}
	return cloud.Node{}, newError(cloud.Invalid, fmt.Sprintf(
		"%s; check whether the backend_connectivity of NodeBalancer %d needs privateIP or vpc",
		exchangeOf(ctx).explain(err).Reason, b.ID))
}

func (c *Client) addNodeAt(ctx context.Context, call cloud.Call, want cloud.Node, kind cloud.AddressKind, existing []cloud.Node) (_ cloud.Node, err error) {
	opts := linodego.NodeBalancerNodeCreateOptions{Label: want.Label, Mode: linodego.NodeMode(want.Mode)}
	switch kind {
	case cloud.PrivateAddress:
		want.Host = call.Backend.PrivateIP
	case cloud.IPv6Address:
		want.Host = call.Backend.IPv6
	case cloud.VPCAddress:
		opts.SubnetID = call.Backend.SubnetID
		if want.Host, err = c.subnetAddress(ctx, call.InstanceID, opts.SubnetID); err != nil {
			return cloud.Node{}, err
		}
	}
	for _, n := range existing {
		if n.Label == want.Label && n.Host == want.Host && n.Port == want.Port {
			if want.Mode == "" || n.Mode == want.Mode {
				return n, nil
			}
			want.ID = n.ID
			return c.setNodeMode(ctx, call.Balancer, want)
		}
	}
	opts.Address = net.JoinHostPort(want.Host, strconv.Itoa(want.Port))
	return oneNode(c.api.CreateNodeBalancerNode(ctx, call.Balancer.ID, call.Balancer.ConfigID, opts))
}

func (c *Client) subnetAddress(ctx context.Context, instanceID, subnetID int) (string, error) {
	addresses, err := c.api.GetInstanceIPAddresses(ctx, instanceID)
	if err != nil {
		return "", err
	}
	for _, ip := range orZero(addresses.IPv4).VPC {
		if (ip.SubnetID == subnetID || subnetID == 0) && orZero(ip.Address) != "" {
			return *ip.Address, nil
		}
	}
	return "", newError(cloud.Invalid, fmt.Sprintf("instance %d has no address in subnet %d", instanceID, subnetID))
}

func (c *Client) setNodeMode(ctx context.Context, b cloud.Balancer, n cloud.Node) (cloud.Node, error) {
	change := linodego.NodeBalancerNodeUpdateOptions{Mode: linodego.NodeMode(n.Mode)}
	return oneNode(c.api.UpdateNodeBalancerNode(ctx, b.ID, b.ConfigID, n.ID, change))
}

func oneNode(n *linodego.NodeBalancerNode, err error) (cloud.Node, error) {
	if err != nil || n.ID == 0 {
		return cloud.Node{}, cmp.Or(err, errWrongAnswer)
	}
	return toNode(n), nil
}

func toNode(n *linodego.NodeBalancerNode) cloud.Node {
	out := cloud.Node{ID: n.ID, Label: n.Label, Mode: string(n.Mode), Host: n.Address, Status: cloud.NodeUnknown}
	if status := strings.ToUpper(n.Status); status == cloud.NodeUp || status == cloud.NodeDown {
		out.Status = status
	}
	if host, port, err := net.SplitHostPort(n.Address); err == nil {
		out.Host = host
		out.Port, _ = strconv.Atoi(port)
	}
	return out
}
