package linodesim

import (
	"maps"
	"slices"
)

// InterfaceSetting is the account's choice of interface generations.
type InterfaceSetting int

// The four values of the account setting. New takes the first, which is the
// zero value, only together with Options.OlderAccount.
const (
	LegacyByDefault InterfaceSetting = iota
	LinodeByDefault
	LegacyOnly
	LinodeOnly
)

var interfaceSettings = []string{
	"legacy_config_default_but_linode_allowed", "linode_default_but_legacy_config_allowed", "legacy_config_only", "linode_only",
}

// String is the setting as Linode spells it.
func (i InterfaceSetting) String() string { return interfaceSettings[i] }

// DefaultFirewallID is the firewall of Options.DefaultFirewall.
const DefaultFirewallID = 9000

// DefaultFirewalls names the firewall that each kind of thing gets when its
// create names none. Zero is no default.
type DefaultFirewalls struct{ Linode, PublicInterface, VPCInterface int }

func (s *Sim) defaultFirewalls() DefaultFirewalls {
	if s.opts.DefaultFirewall {
		return DefaultFirewalls{DefaultFirewallID, DefaultFirewallID, DefaultFirewallID}
	}
	return s.opts.DefaultFirewalls
}

func (s *Sim) hasFirewall(id int) bool {
	d := s.defaultFirewalls()
	return id > 0 && (s.firewalls[id] || id == d.Linode || id == d.PublicInterface || id == d.VPCInterface)
}

func (s *Sim) getSettings(*request) reply {
	return ok(object{
		"interfaces_for_new_linodes": s.opts.Interfaces.String(), "managed": false,
		"backups_enabled": s.opts.ForcedBackups, "network_helper": !s.opts.NoNetworkHelper,
	})
}

func (s *Sim) getFirewallSettings(*request) reply {
	orNull := func(id int) *int {
		if id == 0 {
			return nil
		}
		return &id
	}
	d := s.defaultFirewalls()
	return ok(object{"default_firewall_ids": object{
		"linode": orNull(d.Linode), "public_interface": orNull(d.PublicInterface), "vpc_interface": orNull(d.VPCInterface), "nodebalancer": nil,
	}})
}

func (s *Sim) getFirewall(r *request) reply {
	id := r.pathID("id")
	if !s.hasFirewall(id) || r.who.Account != DefaultAccount {
		return notFound()
	}
	return ok(s.renderFirewall(id))
}

func (s *Sim) renderFirewall(id int) object {
	return object{"id": id, "label": s.labelOf("firewall", id), "status": "enabled"}
}

// listVPCs gives each subnet a VPC of its own, with the same id.
func (s *Sim) listVPCs(r *request) reply {
	var ids []int
	if r.who.Account == DefaultAccount {
		ids = slices.Sorted(maps.Keys(s.subnets))
	}
	return page(r, ids, nil, s.renderVPC)
}

func (s *Sim) renderVPC(id int) object {
	label := s.labelOf("vpc", id)
	return object{"id": id, "label": label, "region": s.subnets[id].region, "subnets": []object{{"id": id, "label": label}}}
}

// AddUser makes a user that authorized_users can name. Until the first call
// the account has every user, so that any manifest can be rehearsed.
func (s *Sim) AddUser(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users = append(s.users, name)
}

func (s *Sim) hasUser(who Credential, name string) bool {
	return s.users == nil || name == who.username() || slices.Contains(s.users, name)
}

func (s *Sim) getUser(r *request) reply {
	name := r.PathValue("name")
	switch {
	case r.who.Restricted:
		return forbidden()
	case !s.hasUser(r.who, name):
		return notFound()
	}
	return ok(object{"username": name, "restricted": false, "ssh_keys": []string{"laptop"}})
}
