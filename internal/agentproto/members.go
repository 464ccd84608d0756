package agentproto

import "github.com/skein-fleet/skein/pkg/api/host"

// Members lists one fleet that the agent's orders watch. It follows those
// orders on each link, and comes again whenever it changes.
type Members struct {
	// Epoch and Index are as in Orders.
	Epoch uint64        `json:"epoch"`
	Index uint64        `json:"index"`
	Fleet string        `json:"fleet"`
	List  []host.Member `json:"list,omitempty"`
	// Absent says why there is no list. The agent then keeps the files that it has.
	Absent string `json:"absent,omitempty"`
}

// OlderThan reports whether m must be ignored by an agent that has seen other.
func (m *Members) OlderThan(other *Members) bool {
	return m.Epoch < other.Epoch || m.Epoch == other.Epoch && m.Index < other.Index
}

// DiscoveryReport is the state of the discovery files.
type DiscoveryReport struct {
	// Written is true once each file has been written as the orders have it.
	Written bool `json:"written,omitempty"`
	// Message says why a file is not up to date, or why its onChange failed.
	Message string `json:"message,omitempty"`
	// Absent is true if that is because its fleet has no list.
	Absent bool `json:"absent,omitempty"`
	// OnChange is true if it is about onChange or a member that is left out, and the files are up to date.
	OnChange bool `json:"onChange,omitempty"`
}
