package agentproto

import "slices"

// Capability names a part of the orders that some released agent would ignore.
type Capability string

// The capabilities. An agent of the first release announces none.
const (
	// CapabilityTasks covers Task. Without it, an agent never answers one.
	CapabilityTasks Capability = "tasks"
	// CapabilityUpkeep covers WatchReboot and Upgrade. Without it, an agent ignores both, and names no boot.
	CapabilityUpkeep Capability = "upkeep"
	// CapabilitySecretAccess covers a SecretFile's Owner, Group and Mode. Without
	// it, an agent writes a file that only it can read, and then applies.
	CapabilitySecretAccess Capability = "secret-access"
	// CapabilityHTTPHeaders covers an HTTP check's headers. Without it, an agent sends none.
	CapabilityHTTPHeaders Capability = "http-headers"
	// CapabilityHTTPS covers HTTPS checks. Without it, an agent speaks plain HTTP to the port.
	CapabilityHTTPS Capability = "https"
	// CapabilityGroups covers Code's Groups. Without it, an agent skips their plays and reports Clean.
	CapabilityGroups Capability = "groups"
	// CapabilitySlots covers Slot. Without it, an agent mounts nothing, and its commands learn no slot.
	CapabilitySlots Capability = "slots"
	// CapabilityDiscovery covers Discovery. Without it, an agent writes no file.
	CapabilityDiscovery Capability = "discovery"
	// CapabilityGauges covers Gauges. Without it, an agent sends no samples, which holds back only a scale-in.
	CapabilityGauges Capability = "gauges"
	// CapabilityReach covers OnCall and Reach. Without it, an agent stays in the pool, and is asked about nobody.
	CapabilityReach Capability = "reach"
	// CapabilitySecretUpkeep covers SecretsID and WipeSecrets. Without it, an agent reports no failed write, and removes no file.
	CapabilitySecretUpkeep Capability = "secret-upkeep"
	// CapabilitySecretHeaders covers an HTTP check's HeadersFrom. Without it, an agent leaves those headers out.
	CapabilitySecretHeaders Capability = "secret-headers"
	// CapabilityKeys covers Keys. Without it, a machine keeps the keys that it was created with.
	CapabilityKeys Capability = "keys"
)

// Capabilities returns, sorted, all that an agent of this release announces.
func Capabilities() []Capability {
	return []Capability{CapabilityDiscovery, CapabilityGauges, CapabilityGroups, CapabilityHTTPHeaders, CapabilityHTTPS, CapabilityKeys, CapabilityReach,
		CapabilitySecretAccess, CapabilitySecretHeaders, CapabilitySecretUpkeep, CapabilitySlots, CapabilityTasks, CapabilityUpkeep}
}

// Can reports whether the agent that sent r has announced a capability. A nil report announces none.
func (r *Report) Can(c Capability) bool { return r != nil && slices.Contains(r.Capabilities, c) }

// Lacking returns, sorted, the capabilities that o needs and that the agent
// which sent r has not announced. A nil report announces none.
//
// Such an agent would carry out the rest and report success, or fail a sound
// machine. So ask before a machine is given the change, not after.
func (o *Orders) Lacking(r *Report) []Capability {
	var lacking []Capability
	need := func(c Capability, used bool) {
		if used && !r.Can(c) {
			lacking = append(lacking, c)
		}
	}
	if o == nil {
		return nil
	}
	for _, file := range o.Secrets {
		need(CapabilitySecretAccess, file.Owner != "" || file.Group != "" || file.Mode != "")
	}
	for _, check := range o.Readiness {
		need(CapabilityHTTPHeaders, check.HTTP != nil && check.HTTP.Headers != nil)
		need(CapabilitySecretHeaders, len(check.SecretHeaders()) > 0)
		need(CapabilityHTTPS, check.HTTP != nil && check.HTTP.HTTPS)
	}
	need(CapabilityGroups, o.Config != nil && len(o.Config.Groups) > 0)
	for _, run := range o.DryRuns {
		need(CapabilityGroups, len(run.Groups) > 0)
	}
	need(CapabilitySlots, o.Slot != nil)
	need(CapabilityDiscovery, len(o.Discovery) > 0)
	slices.Sort(lacking)
	return slices.Compact(lacking)
}
