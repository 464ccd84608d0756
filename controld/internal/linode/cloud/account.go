package cloud

import (
	"slices"
	"strings"
	"time"
)

// Seen is the outcome of one read among several.
type Seen[T any] struct {
	Value T
	Err   *Error
}

// Known reports whether Value is Linode's answer.
func (s Seen[T]) Known() bool { return s.Err == nil }

// Missing reports whether Linode said that there is no such thing.
func (s Seen[T]) Missing() bool { return s.Err != nil && s.Err.Fault == NotFound }

// Scopes is what a token may do, as its answers' headers say. Nil is unknown.
type Scopes []string

// Lack reports whether the token is known not to have a scope.
func (s Scopes) Lack(scope string) bool {
	wider := strings.Replace(scope, ":read_only", ":read_write", 1)
	return s != nil && !slices.ContainsFunc(s, func(has string) bool { return has == "*" || has == scope || has == wider })
}

// Token is what Linode says of the token in use.
type Token struct {
	Username   string
	Restricted bool
	Scopes     Scopes
	Expiry     Seen[time.Time] // zero if it lasts until revoked
}

// The values of the account's interfaces_for_new_linodes.
const (
	LegacyOnly      = "legacy_config_only"
	LegacyByDefault = "legacy_config_default_but_linode_allowed"
	LinodeByDefault = "linode_default_but_legacy_config_allowed"
	LinodeOnly      = "linode_only"
)

// Settings are the account's settings that bear on a new instance.
type Settings struct {
	Interfaces    string
	ForcedBackups bool
	NetworkHelper bool
}

// DefaultFirewalls are what an instance gets if its create names no firewall:
// Linode with configuration profile interfaces, and otherwise one for each
// interface. Zero is none.
type DefaultFirewalls struct{ Linode, Public, VPC int }

// Account is what the token may see of its account.
type Account struct {
	Settings  Seen[Settings]
	Firewalls Seen[DefaultFirewalls]
}

// Network is what an instance asks of its interfaces.
type Network struct{ PrivateIP, Firewall, VPC, NAT, Reserved bool }

// UsesLinodeInterfaces says which kind of interface such an instance gets. The
// older kind can do everything, so the newer is for accounts that insist on it,
// and for plain instances on accounts that prefer it.
func (a Account) UsesLinodeInterfaces(n Network) bool {
	setting := a.Settings.Value.Interfaces
	return !n.PrivateIP && (setting == LinodeOnly || setting == LinodeByDefault && n == Network{})
}

// Obstacle is something in the account that keeps an instance from working, and what to do about it.
type Obstacle struct{ Cause, NextStep string }

func (o *Obstacle) Error() string { return o.Cause + "; " + o.NextStep }

// PrivateIPForbidden explains why an account cannot have private addresses.
var PrivateIPForbidden = &Obstacle{
	"privateIP needs configuration profile interfaces, and the account allows only Linode interfaces",
	"set its interfaces_for_new_linodes to " + LinodeByDefault + ", or use vpc instead",
}

// Question names the things that OpSurvey looks up, beside the token and the account.
type Question struct {
	Balancers []Balancer
	Firewalls []int
	Subnets   []int
	Users     []string
}

// Survey answers a Question.
type Survey struct {
	Token Token
	// ClockAhead is how far Linode's clock is ahead of this server's, to a second or so.
	ClockAhead Seen[time.Duration]
	Account
	NodeBalancers map[int]Seen[NodeBalancer]
	Ports         map[Balancer]Seen[Port]
	FirewallsOn   map[int]Seen[bool] // false for a disabled one
	Subnets       map[int]Seen[Subnet]
	UserKeys      map[string]Seen[int] // how many SSH keys each has
}

// Subnet is a subnet of a VPC.
type Subnet struct {
	VPC    int
	Region string
}
