package plan

// Offer is the agent that the leader holds packages of.
type Offer struct {
	Version string
	// Digests has each package's SHA-256 by its kind, such as deb-amd64.
	Digests map[string]string
}

// Offer returns the agent on offer, which has no digests if there is none.
func (s Settings) Offer() Offer {
	if s.Agents == nil {
		return Offer{}
	}
	return s.Agents()
}
