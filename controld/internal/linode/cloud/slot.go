package cloud

import (
	"math"
	"time"
)

// The scopes that slots need.
const (
	ScopeVolumes   = "volumes:read_write"
	ScopeAddresses = "ips:read_write"
	ScopeDomains   = "domains:read_write"
)

// The statuses that Skein's own calls give a volume. It is active while Linode is doing nothing to it.
const (
	VolumeActive   = "active"
	VolumeCreating = "creating"
	VolumeResizing = "resizing"
)

// VolumeHeld reports whether a volume's status is Linode's own doing, such as migrating.
// It may then not be attached or resized for a long time.
func VolumeHeld(status string) bool {
	return status != "" && status != VolumeActive && status != VolumeCreating && status != VolumeResizing
}

// VolumeBroken reports whether a volume's status is one that waiting may not end.
func VolumeBroken(status string) bool { return status == "offline" || status == "contact_support" }

// Volume is a Block Storage volume.
type Volume struct {
	ID                    int
	Label, Region, Status string
	SizeGB                int
	Tags                  []string
	Device                string
	// InstanceID is set before the instance can use the volume; IOReady, once it can.
	InstanceID int
	IOReady    bool
	// Created is by this server's clock, or is zero if Linode does not say.
	Created time.Time
}

// Address is a reserved public IPv4 address.
type Address struct {
	IPv4, Region string
	Tags         []string
	// Assigned is true while anything has it. InstanceID is set if that is an instance.
	Assigned   bool
	InstanceID int
}

// Record is a DNS record. Its name is relative to its domain.
type Record struct {
	DomainID, ID       int
	Type, Name, Target string
	TTL                int
}

// Prices are those of a volume's GB and of a reserved address. Nil is unknown.
type Prices struct{ VolumeGB, Address *Price }

// Monthly prices some GB of volumes and some addresses, and is nil if it cannot.
func (p Prices) Monthly(region string, gigabytes, addresses int) *float64 {
	total := 0.0
	for _, part := range []struct {
		price *Price
		count int
	}{{p.VolumeGB, gigabytes}, {p.Address, addresses}} {
		if part.count > 0 && part.price == nil {
			return nil
		} else if part.count > 0 {
			total += float64(part.count) * part.price.In(region)
		}
	}
	return new(math.Round(total*100) / 100)
}
