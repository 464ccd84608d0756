package preflight

import (
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// interfaces checks the one thing that not every account can have.
func interfaces(r *Report, v *v1.Linode, facts Facts) {
	if !revision.IsSet(v.PrivateIP) {
		return
	}
	at := r.On("interfaces", "privateIP")
	switch settings := Surveyed(facts, func(s *cloud.Survey) cloud.Seen[cloud.Settings] { return s.Settings }); {
	case !settings.Known():
		at.Unasked("whether the account allows privateIP", settings.Err)
	case settings.Value.Interfaces == cloud.LinodeOnly:
		at.Fail(cloud.PrivateIPForbidden.Cause, cloud.PrivateIPForbidden.NextStep)
	case !settings.Value.NetworkHelper:
		at.Warn("the account has Network Helper off, so a machine's private address is not configured at boot",
			"turn on the account's network_helper, or set the address in userData")
	}
}

// Scope is a scope that the token must have, and what needs it.
type Scope struct{ Name, For string }

// Scopes lists what the token needs to run machines of a description.
func Scopes(v *v1.Linode) []Scope {
	needs := []Scope{{"linodes:read_write", "instances"}}
	if len(v.NodeBalancers) > 0 {
		needs = append(needs, Scope{"nodebalancers:read_write", "nodeBalancers"})
	}
	return needs
}

// PossibleScopes lists what Linode may demand beyond Scopes. No source says.
func PossibleScopes(v *v1.Linode) (needs []Scope) {
	if v.FirewallID != 0 {
		needs = append(needs, Scope{"firewall:read_write", "firewallID"})
	}
	if v.VPC != nil {
		needs = append(needs, Scope{"vpc:read_write", "vpc"})
	}
	return needs
}

// DefaultFirewall says which of the account's default firewalls a new instance
// gets without naming it, or is empty.
func DefaultFirewall(v *v1.Linode, account cloud.Account) string {
	n, defaults := network(v), account.Firewalls.Value
	var gets []string
	add := func(present bool, id int, where string) {
		if present && id != 0 {
			gets = append(gets, fmt.Sprint("default firewall ", id, where))
		}
	}
	modern := account.UsesLinodeInterfaces(n)
	add(!modern, defaults.Linode, "")
	add(modern && !n.NAT, defaults.Public, " on their public interface")
	add(modern && n.VPC, defaults.VPC, " on their VPC interface")
	if n.Firewall || len(gets) == 0 {
		return ""
	}
	return "new machines get the account's " + strings.Join(gets, " and ") + ", since firewallID is not set"
}
