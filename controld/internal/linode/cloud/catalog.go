package cloud

import "slices"

// Catalog is what Linode offers this account, keyed by id.
type Catalog struct {
	Regions map[string]Region
	Types   map[string]Type
	Images  map[string]Image
	// ForcedBackups is true if the account is known to add backups to every instance.
	ForcedBackups bool
	Prices        Prices
}

// Region is a Linode region.
type Region struct{ Capabilities []string }

// The capabilities that Skein asks about, as Linode spells them.
const (
	CanMetadata = "Metadata" // it can deliver user data
	CanVPCs     = "VPCs"
	CanPremium  = "Premium Plans"
	CanGPUs     = "GPU Linodes"
)

// Can reports whether the region has a capability.
func (r Region) Can(capability string) bool { return slices.Contains(r.Capabilities, capability) }

// Image is a public or private image.
type Image struct {
	CloudInit bool
	Public    bool
	Vendor    string
	// Unready is its status if it cannot be deployed, such as creating.
	Unready string
}

// Type is a plan, with the price of an instance and of its backups.
type Type struct {
	Instance, Backups Price
	// Needs is the capability that a region must have to offer it, if any.
	Needs string
}

// HoursInMonth is the average month, for what has only an hourly price.
const HoursInMonth = 730

// Charge is in US dollars. Monthly is zero if Linode sets no monthly cap.
type Charge struct{ Hourly, Monthly float64 }

// Uncapped reports whether the month has to be worked out from the hour.
func (c Charge) Uncapped() bool { return c.Monthly == 0 && c.Hourly > 0 }

// Price is a charge that some regions replace.
type Price struct {
	Charge
	ByRegion map[string]Charge
}

// At returns the charge in one region.
func (p Price) At(region string) Charge {
	if charge, ok := p.ByRegion[region]; ok {
		return charge
	}
	return p.Charge
}

// In returns the price of a month in one region.
func (p Price) In(region string) float64 {
	charge := p.At(region)
	if charge.Uncapped() {
		return charge.Hourly * HoursInMonth
	}
	return charge.Monthly
}
