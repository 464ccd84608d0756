package agentproto

// Slot is the slot that a machine holds.
type Slot struct {
	Name    string   `json:"name"`
	Ordinal int      `json:"ordinal"`
	Volumes []Volume `json:"volumes,omitempty"`
	// Unmount makes unmounting the last step of the Drain. With Detach, that is
	// not done until no device is in use, not even one without a MountPath.
	Unmount bool `json:"unmount,omitempty"`
	Detach  bool `json:"detach,omitempty"`
}

// Volume is one volume of a slot.
type Volume struct {
	Name       string `json:"name"`
	ID         int    `json:"id,omitempty"`
	Device     string `json:"device,omitempty"`
	SizeGB     int    `json:"sizeGB,omitempty"`
	MountPath  string `json:"mountPath,omitempty"`
	Filesystem string `json:"filesystem,omitempty"`
	// Attached is Linode's word that this instance can use it. Losing it unmounts nothing.
	Attached bool `json:"attached,omitempty"`
	// New allows formatting if the device is blank, and forbids mounting. So no
	// workload writes to a volume until the cluster has recorded it as used.
	New bool `json:"new,omitempty"`
	// Untouched is the cluster's word that it has watched a New volume since its
	// create. Only then does the noise of an encrypted volume count as blank.
	Untouched bool `json:"untouched,omitempty" level:"3"`
	// NextDevice takes the place of Device at the next boot, since the volume has been renamed.
	NextDevice string `json:"nextDevice,omitempty" level:"3"`
}

// SlotReport is the state of a slot's volumes.
type SlotReport struct {
	// Mounted is true while each volume that has a MountPath is mounted there.
	Mounted bool `json:"mounted,omitempty"`
	// Formatted has the ids of the New volumes that hold their filesystem.
	Formatted []int `json:"formatted,omitempty"`
	// Moved has each NextDevice that has taken its place.
	Moved []string `json:"moved,omitempty" level:"3"`
	// Unseen is true while a volume without a MountPath has no device.
	Unseen bool `json:"unseen,omitempty" level:"3"`
	// Free is true once Detach has been obeyed.
	Free bool `json:"free,omitempty"`
	// Message says what is not as ordered. Failing marks what waiting may not cure.
	Message string `json:"message,omitempty"`
	Failing bool   `json:"failing,omitempty"`
}
