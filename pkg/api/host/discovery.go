package host

// Discovery keeps a file on each machine that lists the members of a fleet.
type Discovery struct {
	// Fleet is the name of a pool, deployment or set. It may be the machine's own.
	Fleet string `json:"fleet"`
	// Path is the file to write. A relative path is under the agent's state folder.
	Path string `json:"path"`
	// Template is a Go text/template over the list of members. Left out, the file holds the list as JSON.
	Template string `json:"template,omitempty"`
	// OnChange is a program and its arguments, run after the file's content has changed. No shell is involved.
	OnChange []string `json:"onChange,omitempty"`
}

// Member is one machine of a watched fleet.
type Member struct {
	Name string `json:"name"`
	// Slot is empty in a fleet without slots.
	Slot      string    `json:"slot"`
	Region    string    `json:"region"`
	Ready     bool      `json:"ready"`
	Addresses Addresses `json:"addresses"`
}

// Addresses are a member's addresses. One that it lacks is empty.
type Addresses struct {
	Public  string `json:"public"`
	Private string `json:"private"`
	VPC     string `json:"vpc"`
	IPv6    string `json:"ipv6"`
}
