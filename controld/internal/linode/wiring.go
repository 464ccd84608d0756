package linode

import (
	"cmp"
	"slices"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// noFirewall is how a create says that it wants none. Null would mean the
// account's default.
const noFirewall = -1

// wiring is a way to describe an instance's network in a create.
type wiring struct {
	cloud.Network
	linodeInterfaces bool
	// barePublic and bareVPC say in so many words that an interface has no
	// firewall, as it must on an account that has no default for it.
	barePublic, bareVPC bool
}

// wirings lists the ways that the account might accept, best first. What the
// token may not read is left to Linode's refusals. No way gives up a default
// firewall before the ways that would keep it.
func wirings(account cloud.Account, n cloud.Network) []wiring {
	legacy := []wiring{{Network: n}}
	if n.PrivateIP { // Linode interfaces have none, and may not say so.
		return legacy
	}
	choices := func(present bool, defaultID int) []bool {
		switch {
		case !present || n.Firewall || defaultID != 0:
			return []bool{false}
		case account.Firewalls.Known():
			return []bool{true}
		}
		return []bool{false, true}
	}
	var modern []wiring
	for _, public := range choices(!n.NAT, account.Firewalls.Value.Public) {
		for _, vpc := range choices(n.VPC, account.Firewalls.Value.VPC) {
			modern = append(modern, wiring{n, true, public, vpc})
		}
	}
	if account.UsesLinodeInterfaces(n) {
		return append(modern, legacy...)
	}
	return append(legacy, modern...)
}

// ruledOut returns the ways that a refusal of w rules out, which are none if it
// is about something else. Linode's words for these refusals are not known.
func (w wiring) ruledOut(answer *apiError, all []wiring) []wiring {
	switch {
	case answer == nil || answer.fault() != cloud.Invalid || answer.mentions("subnet", "limit", "maximum"):
		return nil
	case answer.mentions("firewall"):
		if w.linodeInterfaces && !w.Firewall {
			return []wiring{w}
		}
	case answer.mentions("interface", "legacy"):
		return slices.DeleteFunc(slices.Clone(all), func(other wiring) bool { return other.linodeInterfaces != w.linodeInterfaces })
	}
	return nil
}

// apply adds the network to opts. With NAT the VPC interface carries all
// traffic; without, a public one comes first so that the agent can dial out.
func (w wiring) apply(opts linodego.InstanceCreateOptions, spec *cloud.CreateSpec) linodego.InstanceCreateOptions {
	if !w.linodeInterfaces {
		opts.InterfaceGeneration, opts.FirewallID, opts.Interfaces = linodego.GenerationLegacyConfig, spec.FirewallID, configInterfaces(spec)
		if w.Reserved {
			opts.IPv4 = []string{spec.ReservedIP}
		}
		return opts
	}
	opts.InterfaceGeneration = linodego.GenerationLinode
	for _, nic := range w.interfaces(spec) {
		opts.LinodeInstanceInterfaces = append(opts.LinodeInstanceInterfaces,
			linodego.LinodeInstanceInterfaceCreateOptions{LinodeInterfaceCreateOptions: nic})
	}
	return opts
}

func configInterfaces(spec *cloud.CreateSpec) []linodego.InstanceConfigInterfaceCreateOptions {
	if spec.SubnetID == 0 {
		return nil
	}
	public := linodego.InstanceConfigInterfaceCreateOptions{Purpose: linodego.InterfacePurposePublic}
	vpc := linodego.InstanceConfigInterfaceCreateOptions{Purpose: linodego.InterfacePurposeVPC, SubnetID: new(spec.SubnetID)}
	if !spec.NAT1To1 {
		public.Primary = true
		return []linodego.InstanceConfigInterfaceCreateOptions{public, vpc}
	}
	vpc.Primary, vpc.IPv4 = true, &linodego.VPCIPv4CreateOptions{NAT1To1: new("any")}
	if spec.PrivateIP { // a private address lives on the public interface
		return []linodego.InstanceConfigInterfaceCreateOptions{vpc, public}
	}
	return []linodego.InstanceConfigInterfaceCreateOptions{vpc}
}

func (w wiring) interfaces(spec *cloud.CreateSpec) []linodego.LinodeInterfaceCreateOptions {
	firewall := func(bare bool) *int {
		switch {
		case bare:
			return new(noFirewall)
		case w.Firewall:
			return new(spec.FirewallID)
		}
		return nil // the account's default
	}
	route := &linodego.InterfaceDefaultRouteCreateOptions{IPv4: new(true)}
	public := linodego.LinodeInterfaceCreateOptions{
		FirewallID: firewall(w.barePublic), DefaultRoute: route, Public: &linodego.PublicInterfaceCreateOptions{},
	}
	if w.Reserved {
		public.Public.IPv4 = &linodego.PublicInterfaceIPv4CreateOptions{
			Addresses: []linodego.PublicInterfaceIPv4AddressCreateOptions{{Address: new(spec.ReservedIP), Primary: new(true)}},
		}
	}
	if spec.SubnetID == 0 {
		return []linodego.LinodeInterfaceCreateOptions{public}
	}
	vpc := linodego.LinodeInterfaceCreateOptions{
		FirewallID: firewall(w.bareVPC), VPC: &linodego.VPCInterfaceCreateOptions{SubnetID: spec.SubnetID},
	}
	if !spec.NAT1To1 {
		return []linodego.LinodeInterfaceCreateOptions{public, vpc}
	}
	vpc.DefaultRoute = route
	vpc.VPC.IPv4 = &linodego.VPCInterfaceIPv4CreateOptions{
		Addresses: []linodego.VPCInterfaceIPv4AddressCreateOptions{
			{Address: new("auto"), Primary: new(true), NAT1To1Address: new(cmp.Or(spec.ReservedIP, "auto"))},
		},
	}
	return []linodego.LinodeInterfaceCreateOptions{vpc}
}
