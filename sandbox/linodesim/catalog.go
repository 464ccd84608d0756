package linodesim

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/each"
)

// RegionWithoutMetadata is an invented region that cannot deliver user data.
const RegionWithoutMetadata = "xx-legacy"

// ImageWithoutCloudInit is an image that ignores user data.
const ImageWithoutCloudInit = "linode/slackware15.0"

// planWithoutMonthlyPrice has only an hourly price: $0.06, and $0.0075 for backups.
const planWithoutMonthlyPrice = "g8-dedicated-4-2"

type region string

var regions = []region{
	"ap-northeast", "ap-south", "ap-southeast", "ap-west", "au-mel", "br-gru", "ca-central", "de-fra-2",
	"es-mad", "eu-central", "eu-west", "fr-par", "gb-lon", "id-cgk", "in-bom-2", "in-maa", "it-mil",
	"jp-osa", "jp-tyo-3", "nl-ams", "se-sto", "sg-sin-2", "us-central", "us-east", "us-iad", "us-lax",
	"us-mia", "us-ord", "us-sea", "us-southeast", "us-west", RegionWithoutMetadata,
}

func findRegion(id string) (region, bool) { return region(id), slices.Contains(regions, region(id)) }

func (r region) metadata() bool { return r != RegionWithoutMetadata }

var regionsWithoutVPCs = []region{
	"us-east", "us-west", "us-central", "us-southeast", "ca-central", "eu-west", "eu-central",
	"ap-south", "ap-west", "ap-northeast", "ap-southeast",
}

func (r region) vpcs() bool { return !slices.Contains(regionsWithoutVPCs, r) }

// Which regions have premium and GPU plans is only an example.
func (r region) premium() bool { return r.vpcs() }
func (r region) gpus() bool    { return r == "us-ord" || r == "us-sea" || r == "de-fra-2" }

func (r region) offers(p plan) bool {
	return (p.class() != "premium" || r.premium()) && (p.class() != "gpu" || r.gpus())
}

func (r region) render() object {
	capabilities := []string{
		"Linodes", "Backups", "NodeBalancers", "Cloud Firewall", "Disk Encryption", "Placement Group", "Linode Interfaces",
	}
	for name, has := range map[string]bool{"Metadata": r.metadata(), "VPCs": r.vpcs(), "Premium Plans": r.premium(), "GPU Linodes": r.gpus()} {
		if has {
			capabilities = append(capabilities, name)
		}
	}
	slices.Sort(capabilities)
	return object{
		"id": r, "label": r, "status": "ok", "site_type": "core", "capabilities": capabilities,
		"placement_group_limits": object{"maximum_pgs_per_customer": nil, "maximum_linodes_per_pg": groupLimit},
	}
}

func (s *Sim) listRegions(r *request) reply { return page(r, regions, nil, region.render) }

func (s *Sim) getRegion(r *request) reply {
	if found, known := findRegion(r.PathValue("id")); known {
		return ok(found.render())
	}
	return notFound()
}

type plan struct {
	id               string
	vcpus, memory    int
	monthly, backups float64
}

var plans = []plan{
	{"g6-nanode-1", 1, 1024, 5, 2},
	{"g6-standard-1", 1, 2048, 12, 2.5},
	{"g6-standard-2", 2, 4096, 24, 5},
	{"g6-standard-4", 4, 8192, 48, 10},
	{"g6-standard-6", 6, 16384, 96, 20},
	{"g6-standard-8", 8, 32768, 192, 40},
	{"g6-standard-16", 16, 65536, 384, 80},
	{"g6-dedicated-2", 2, 4096, 36, 5},
	{"g6-dedicated-4", 4, 8192, 72, 10},
	{"g6-dedicated-8", 8, 16384, 144, 20},
	{"g6-dedicated-16", 16, 32768, 288, 40},
	{"g6-dedicated-32", 32, 65536, 576, 80},
	{"g7-premium-2", 2, 4096, 43, 5},
	{"g1-gpu-rtx6000-1", 8, 32768, 1000, 40},
	{planWithoutMonthlyPrice, 2, 4096, 40, 5},
}

func findPlan(id string) (plan, bool) {
	return each.Find(plans, func(p plan) bool { return p.id == id })
}

func (p plan) disk() int { return p.memory * 25 }

func (p plan) class() string { return strings.Split(p.id, "-")[1] }

func (p plan) render() object {
	out := p.prices(p.monthly)
	out["id"], out["label"], out["class"] = p.id, p.id, p.class()
	out["vcpus"], out["memory"], out["disk"] = p.vcpus, p.memory, p.disk()
	out["addons"] = object{"backups": p.prices(p.backups)}
	return out
}

func (p plan) prices(monthly float64) object {
	price := func(factor float64) object {
		out := object{"monthly": math.Round(monthly*factor*100) / 100, "hourly": math.Round(monthly*factor*15) / 10000}
		if p.id == planWithoutMonthlyPrice {
			out["monthly"] = nil
		}
		return out
	}
	jakarta, saoPaulo := price(1.2), price(1.4)
	jakarta["id"], saoPaulo["id"] = "id-cgk", "br-gru"
	return object{"price": price(1), "region_prices": []object{jakarta, saoPaulo}}
}

func (s *Sim) listTypes(r *request) reply { return page(r, plans, nil, plan.render) }

type image struct {
	id        string
	cloudInit bool
	vendor    string
}

// The statuses of an image.
const (
	ImageAvailable = "available"
	ImageCreating  = "creating"
)

func publicImages() []image {
	return []image{
		{ImageWithoutCloudInit, false, "Slackware"},
		{"linode/debian11", true, "Debian"}, {"linode/debian12", true, "Debian"}, {"linode/debian13", true, "Debian"},
		{"linode/ubuntu22.04", true, "Ubuntu"}, {"linode/ubuntu24.04", true, "Ubuntu"},
		{"linode/almalinux9", true, "AlmaLinux"}, {"linode/rocky9", true, "Rocky"},
		{"linode/alpine3.23", true, "Alpine"}, {"linode/arch", true, "Arch"}, {"linode/gentoo", true, "Gentoo"},
	}
}

// AddImage offers another image, such as "private/123".
func (s *Sim) AddImage(id string, cloudInit bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.images = append(s.images, image{id: id, cloudInit: cloudInit})
}

// SetImageStatus gives an image any status. Only an available one can be deployed.
func (s *Sim) SetImageStatus(id, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.imageStatuses[id] = status
}

func (s *Sim) imageStatus(id string) string { return cmp.Or(s.imageStatuses[id], ImageAvailable) }

func (s *Sim) findImage(id string) (image, bool) {
	return each.Find(s.images, func(i image) bool { return i.id == id })
}

func (s *Sim) listImages(r *request) reply {
	return page(r, s.images, nil, func(i image) object {
		capabilities := []string{}
		if i.cloudInit {
			capabilities = append(capabilities, "cloud-init")
		}
		var vendor *string
		if i.vendor != "" {
			vendor = &i.vendor
		}
		return object{
			"id": i.id, "label": i.id, "status": s.imageStatus(i.id), "type": "manual",
			"is_public": strings.HasPrefix(i.id, "linode/"), "capabilities": capabilities, "vendor": vendor,
		}
	})
}
