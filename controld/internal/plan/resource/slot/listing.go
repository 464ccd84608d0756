package slot

import (
	"slices"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/resource"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

// Listings is due with each inventory. It is all that settled slots cost.
var Listings = plan.Subject{Kind: ofListing}

var prices = plan.Subject{Kind: ofListing, Name: "prices"}

// term is what one leader has learnt of all slots.
type term struct {
	slots   map[string]*memory
	volumes resource.Listing[int, cloud.Volume]
	// addresses is keyed by address and by tag, and records by domain and then name.
	addresses resource.Listing[string, cloud.Address]
	records   map[int]*resource.Listing[string, cloud.Record]

	prices    cloud.Prices
	pricesDue time.Time
}

func wakeAll(r state.Reader) (next plan.Next) {
	for _, name := range state.Slots.Names(r) {
		next.Wake = append(next.Wake, subject(name))
	}
	return next
}

func (t *term) domain(id int) *resource.Listing[string, cloud.Record] {
	if t.records[id] == nil {
		t.records[id] = &resource.Listing[string, cloud.Record]{}
	}
	return t.records[id]
}

func (t *term) list(d *state.Draft, w *plan.World, name string) (next plan.Next) {
	if name == prices.Name {
		if !w.Now.Before(t.pricesDue) {
			next.Requests = []plan.Request{{Call: cloud.Call{Op: cloud.OpPrices}, Answered: t.priced}}
		}
		return next
	}
	var volumes, addresses bool
	var domains []int
	for _, slot := range state.Slots.List(d) {
		volumes, addresses = volumes || len(slot.Status.Volumes) > 0, addresses || slot.Status.Address != nil
		if r := slot.Status.Record; r != nil && !slices.Contains(domains, r.DomainID) {
			domains = append(domains, r.DomainID)
		}
	}
	tag := state.ClusterOf(d).Tag()
	if volumes {
		next.Requests = append(next.Requests, t.volumes.Request(plan.Subject{Kind: ofListing, Name: "volumes"}, cloud.Call{Op: cloud.OpListVolumes, Tag: tag}, volumesIn,
			func(v cloud.Volume) []int { return []int{v.ID} }, wakeAll))
	}
	if addresses {
		next.Requests = append(next.Requests, t.addresses.Request(plan.Subject{Kind: ofListing, Name: "addresses"}, cloud.Call{Op: cloud.OpListAddresses, Tag: tag}, addressesIn,
			func(a cloud.Address) []string { return append([]string{a.IPv4}, a.Tags...) }, wakeAll))
	}
	for _, id := range domains {
		next.Requests = append(next.Requests, t.domain(id).Request(plan.Subject{Kind: ofListing, Name: "domain " + strconv.Itoa(id)}, cloud.Call{Op: cloud.OpListRecords, Record: cloud.Record{DomainID: id}}, recordsIn,
			func(r cloud.Record) []string { return []string{r.Name} }, wakeAll))
	}
	return next
}

func volumesIn(r cloud.Result) []cloud.Volume    { return r.Volumes }
func addressesIn(r cloud.Result) []cloud.Address { return r.Addresses }
func recordsIn(r cloud.Result) []cloud.Record    { return r.Records }

func (t *term) priced(d *state.Draft, w *plan.World, a plan.Answer) plan.Next {
	t.prices, t.pricesDue = a.Prices, w.Now.Add(time.Hour)
	if a.Prices.VolumeGB == nil {
		t.pricesDue = w.Now.Add(w.Inventory)
	}
	return wakeAll(d)
}
