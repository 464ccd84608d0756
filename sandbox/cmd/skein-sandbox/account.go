package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// accountFlags describes the simulated account, and furnishes it with what real manifests name.
type accountFlags struct {
	firewalls, domains         []int
	subnets, balancers, images []string
	users, scopes              []string
	interfaces                 string
	tokenLife                  time.Duration
}

func (a *accountFlags) register(cmd *cobra.Command, opts *linodesim.Options) {
	flags := cmd.Flags()
	flags.StringVar(&a.interfaces, "interfaces", linodesim.LinodeByDefault.String(), "the account's interfaces_for_new_linodes `SETTING`")
	flags.BoolVar(&opts.DefaultFirewall, "default-firewall", false, fmt.Sprintf("give the account a default firewall, with the id %d", linodesim.DefaultFirewallID))
	flags.BoolVar(&opts.ForcedBackups, "forced-backups", false, "have the account add backups to every instance")
	flags.BoolVar(&opts.NoNetworkHelper, "no-network-helper", false, "turn the account's Network Helper off")
	flags.StringSliceVar(&a.scopes, "token-scopes", nil, "give the token only these `SCOPES`, such as linodes:read_write")
	flags.DurationVar(&a.tokenLife, "token-expires-in", 0, "let the token expire after this long")
	flags.StringSliceVar(&a.users, "user", nil, "add a Linode user with this `NAME` (default: every name exists)")
	flags.IntSliceVar(&a.firewalls, "firewall", nil, "add a firewall with this `ID`")
	flags.IntSliceVar(&a.domains, "domain", nil, "add a DNS domain with this `ID`")
	flags.BoolVar(&opts.Kept.NoReservedIPs, "no-reserved-ips", false, "have the account refuse reserved addresses")
	flags.DurationVar(&opts.Kept.VolumeTime, "volume-time", 0, "how long a volume takes to create, attach, detach or resize")
	flags.StringSliceVar(&a.subnets, "subnet", nil, "add a VPC subnet, as `REGION:ID`")
	flags.StringSliceVar(&a.balancers, "nodebalancer", nil, "add a NodeBalancer port, as `REGION:ID:CONFIG_ID`, then any of "+portOptions)
	flags.StringSliceVar(&a.images, "image", nil, "add an image with this `ID`, such as private/123")
}

// parse checks the flags before anything starts, and returns what applies them.
func (a *accountFlags) parse(opts *linodesim.Options) (furnish func(*linodesim.Sim), err error) {
	if opts.Interfaces, err = parseInterfaces(a.interfaces); err != nil {
		return nil, err
	}
	opts.OlderAccount, opts.TokenScopes = true, strings.Join(a.scopes, ",")
	if a.tokenLife != 0 {
		opts.TokenExpiry = time.Now().Add(a.tokenLife)
	}
	subnets, err := parsePlaced("subnet", "REGION:ID", a.subnets)
	if err != nil {
		return nil, err
	}
	ports := map[linodesim.BalancerPort]linodesim.PortSpec{}
	for _, value := range a.balancers {
		port, spec, err := parsePort(value)
		if err != nil {
			return nil, err
		}
		ports[port] = spec
	}
	return func(sim *linodesim.Sim) {
		for _, id := range a.firewalls {
			sim.AddFirewall(id)
		}
		for _, id := range a.domains {
			sim.AddDomain(id, fmt.Sprintf("domain%d.example", id))
		}
		for _, s := range subnets {
			sim.AddSubnet(s.ids[0], s.region)
		}
		for port, spec := range ports {
			sim.AddPort(port, spec)
		}
		for _, name := range a.users {
			sim.AddUser(name)
		}
		for _, id := range a.images {
			sim.AddImage(id, true)
		}
	}, nil
}

func parseInterfaces(name string) (linodesim.InterfaceSetting, error) {
	settings := []linodesim.InterfaceSetting{linodesim.LegacyByDefault, linodesim.LinodeByDefault, linodesim.LegacyOnly, linodesim.LinodeOnly}
	if setting, ok := each.Find(settings, func(s linodesim.InterfaceSetting) bool { return s.String() == name }); ok {
		return setting, nil
	}
	return 0, fmt.Errorf("--interfaces: unknown interface setting %q: use one of %v", name, settings)
}

const portOptions = ":udp, :check=connection|http|http_body, and one of :legacy, :ipv6, :vpc=SUBNET_ID"

func parsePort(value string) (port linodesim.BalancerPort, spec linodesim.PortSpec, err error) {
	parts := strings.Split(value, ":")
	named := min(len(parts), 3)
	at, err := parsePlaced("nodebalancer", "REGION:ID:CONFIG_ID", []string{strings.Join(parts[:named], ":")})
	if err != nil {
		return port, spec, err
	}
	port, spec.Region = linodesim.BalancerPort{ID: at[0].ids[0], ConfigID: at[0].ids[1]}, at[0].region
	for _, option := range parts[named:] {
		name, argument, _ := strings.Cut(option, "=")
		subnet, _ := strconv.Atoi(argument)
		switch {
		case option == "udp":
			spec.UDP = true
		case option == linodesim.ConnectivityLegacy, option == linodesim.ConnectivityIPv6:
			spec.Connectivity = option
		case name == linodesim.ConnectivityVPC && subnet > 0:
			spec.Connectivity, spec.SubnetID = name, subnet
		case name == "check" && slices.Contains([]string{"none", "connection", "http", "http_body"}, argument):
			spec.Check, spec.CheckPath = argument, "/"
		default:
			return port, spec, fmt.Errorf("--nodebalancer %q: unknown option %q; use %s", value, option, portOptions)
		}
	}
	return port, spec, nil
}

// placed is something in a region.
type placed struct {
	region string
	ids    []int
}

func parsePlaced(flag, shape string, values []string) ([]placed, error) {
	var all []placed
	for _, value := range values {
		parts := strings.Split(value, ":")
		p := placed{region: parts[0]}
		for _, part := range parts[1:] {
			if id, err := strconv.Atoi(part); err == nil && id > 0 {
				p.ids = append(p.ids, id)
			}
		}
		if want := strings.Count(shape, ":"); len(p.ids) != want || len(parts) != want+1 {
			return nil, fmt.Errorf("--%s %q: write it as %s", flag, value, shape)
		}
		all = append(all, p)
	}
	return all, nil
}
