package v1

// Effect is what a write would lead to, if nothing fails and no further order is
// given. It covers the whole course of each fleet that the write concerns, with
// any work that is already under way.
type Effect struct {
	// Creates counts the new machines, including those that replace others.
	Creates int `json:"creates"`
	// Deletes names the machines whose instances are deleted, including those that are replaced.
	Deletes []string `json:"deletes"`
	// Changes lists the changed fields of templates, with classes and bundles resolved.
	Changes []FieldChange `json:"changes"`
	// MonthlyCost is absent if Linode's prices are unknown, or if the write concerns no fleet.
	MonthlyCost *CostChange `json:"monthlyCost,omitempty"`
	// WaitsFor has the reason of each wait at which a fleet then stops.
	WaitsFor []string `json:"waitsFor"`
	// DeletesFirst is true if a machine leaves service before its replacement serves.
	DeletesFirst bool `json:"deletesFirst,omitempty"`
	// These name the machines that are changed in place, rebooted, given a new agent,
	// drained for standby, returned from standby, and released.
	InPlace   []string `json:"inPlace,omitempty"`
	Reboots   []string `json:"reboots,omitempty"`
	Upgrades  []string `json:"upgrades,omitempty"`
	Standby   []string `json:"standby,omitempty"`
	Activates []string `json:"activates,omitempty"`
	Releases  []string `json:"releases,omitempty"`
	// Resumed is set if a pause, a canary, a stop or a freeze holds more back.
	Resumed *Resumed `json:"resumed,omitempty"`
	// Notes put the waits into words, and say what else to know first.
	Notes []string `json:"notes,omitempty"`
	// ID is for the option ifEffect, which refuses the real write unless it would still have this effect.
	ID string `json:"effectID"`
}

// CostChange is in US dollars a month, for instances and slots.
type CostChange struct {
	Before float64 `json:"before"`
	After  float64 `json:"after"`
}

// Resumed is the whole course from now on, if an operator resumes whatever is paused, stopped or frozen.
type Resumed struct {
	// Orders are the commands that it assumes.
	Orders []string `json:"orders,omitempty"`
	// Create counts machines made beyond those that replace others.
	Create  int      `json:"create"`
	Replace []string `json:"replace,omitempty"`
	InPlace []string `json:"inPlace,omitempty"`
	Delete  []string `json:"delete,omitempty"`
	// These are as in an Effect.
	Reboots   []string `json:"reboots,omitempty"`
	Upgrades  []string `json:"upgrades,omitempty"`
	Standby   []string `json:"standby,omitempty"`
	Activates []string `json:"activates,omitempty"`
	Releases  []string `json:"releases,omitempty"`
	// MonthlyCostAfter is absent if Linode's prices are unknown.
	MonthlyCostAfter *float64 `json:"monthlyCostAfter,omitempty"`
}

// EffectChanged is the reason of the 409 that refuses a write under ifEffect.
const EffectChanged = "EffectChanged"
