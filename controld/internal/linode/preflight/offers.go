package preflight

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// agentless vendors' images have cloud-init, but neither dpkg nor rpm.
var agentless = []string{"Alpine", "Arch", "Gentoo", "Slackware"}

// offers refuses what Linode does not sell, or what could never enrol.
func offers(r *Report, v *v1.Linode, facts Facts) {
	const check = "catalog"
	if !facts.Catalog.Known() {
		r.On(check, "").Unasked("the region, type and image", facts.Catalog.Err)
		return
	}
	catalog, before := facts.Catalog.Value, len(r.Findings)
	region, knownRegion := offered(r.On(check, "region"), v.Region, catalog.Regions)
	plan, _ := offered(r.On(check, "type"), v.Type, catalog.Types)
	image, knownImage := offered(r.On(check, "image"), v.Image, catalog.Images)

	if knownRegion && !region.Can(cloud.CanMetadata) {
		r.On(check, "region").Fail("region "+v.Region+" has no Metadata service, so the agent could not enrol", "choose another")
	}
	if knownRegion && v.VPC != nil && !region.Can(cloud.CanVPCs) {
		r.On(check, "vpc").Fail("region "+v.Region+" has no VPCs", "choose another region, or remove vpc")
	}
	if knownRegion && plan.Needs != "" && !region.Can(plan.Needs) {
		r.On(check, "type").Fail(fmt.Sprintf("region %s has no %s, so it does not offer %s", v.Region, plan.Needs, v.Type), "choose another type or region")
	}
	for _, name := range v.FallbackTypes {
		at := r.On(check, "fallbackTypes")
		if plan, _ := offeredAs(at, "type", name, catalog.Types); knownRegion && plan.Needs != "" && !region.Can(plan.Needs) {
			at.Fail(fmt.Sprintf("region %s has no %s, so it does not offer %s", v.Region, plan.Needs, name), "choose another type")
		}
	}
	switch at := r.On(check, "image"); {
	case !knownImage:
	case image.Unready != "":
		at.Fail(fmt.Sprintf("image %s has the status %s, so no instance can be made from it", v.Image, image.Unready), "try again once Cloud Manager shows it as ready")
	case !image.CloudInit && !image.Public:
		at.Fail("image "+v.Image+" is not marked as having cloud-init, so the agent could not enrol", "capture it again with cloud_init: true, which Cloud Manager leaves unticked")
	case !image.CloudInit:
		at.Fail("image "+v.Image+" has no cloud-init, so the agent could not enrol", "choose one that has, such as linode/debian12")
	case image.Public && slices.Contains(agentless, image.Vendor):
		at.Fail(fmt.Sprintf("image %s cannot install the agent, which needs systemd and a deb or rpm package", v.Image), "choose another, such as linode/debian12")
	}
	if len(r.Findings) == before && v.Region != "" {
		r.On(check, "").Pass("Linode offers %s with %s in %s", v.Type, v.Image, v.Region)
	}
}

func offered[T any](at Topic, id string, offers map[string]T) (T, bool) {
	return offeredAs(at, at.field, id, offers)
}

func offeredAs[T any](at Topic, noun, id string, offers map[string]T) (T, bool) {
	offer, ok := offers[id]
	if !ok && id != "" {
		advice := fmt.Sprintf("see `linode-cli` or the Cloud Manager for the %ss that your account can use", noun)
		if nearest := text.Nearest(id, slices.Sorted(maps.Keys(offers))); nearest != "" {
			advice = "did you mean " + nearest + "?"
		}
		at.Fail(fmt.Sprintf("Linode has no %s %q", noun, id), advice)
	}
	return offer, ok
}
