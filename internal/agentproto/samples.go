package agentproto

// Gauge orders one number to be measured each heartbeat. Exactly one of CPU, Memory and Exec is set.
type Gauge struct {
	// ID changes with what is measured.
	ID     string   `json:"id"`
	CPU    bool     `json:"cpu,omitempty"`
	Memory bool     `json:"memory,omitempty"`
	Exec   []string `json:"exec,omitempty"`
}

// Samples has one measurement of each gauge. They are no part of a Report,
// which stays the same while nothing changes.
type Samples struct {
	List []Sample `json:"list"`
}

// Sample is a gauge's value, or why it has none.
type Sample struct {
	ID    string  `json:"id"`
	Value float64 `json:"value"`
	Error string  `json:"error,omitempty"`
}
