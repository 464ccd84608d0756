package linode

import (
	"context"
	"errors"
	"slices"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

var classNeeds = map[linodego.LinodeTypeClass]string{"premium": cloud.CanPremium, "gpu": cloud.CanGPUs}

func (c *Client) catalog(ctx context.Context, s *session) (*cloud.Catalog, error) {
	// Images have the tightest rate limit, so they are asked for last.
	regions, err := c.api.ListRegions(ctx, listing(0, nil))
	if err != nil {
		return nil, err
	}
	types, err := c.api.ListTypes(ctx, listing(0, nil))
	if err != nil {
		return nil, err
	}
	images, err := c.api.ListImages(ctx, listing(0, nil))
	if err != nil {
		return nil, err
	}
	if len(regions) == 0 || len(types) == 0 || len(images) == 0 {
		// Taken at its word, this would have every manifest refused.
		return nil, errors.New("the list of regions, types or images from Linode is empty")
	}

	catalog := &cloud.Catalog{
		Regions: map[string]cloud.Region{}, Types: map[string]cloud.Type{}, Images: map[string]cloud.Image{},
		ForcedBackups: c.account(ctx, s, ago(accountLife)).Settings.Value.ForcedBackups,
		Prices:        c.prices(ctx, s),
	}
	for _, r := range regions {
		catalog.Regions[r.ID] = cloud.Region{Capabilities: r.Capabilities}
	}
	for _, t := range types {
		plan := cloud.Type{Instance: toPrice(t.Price, t.RegionPrices), Needs: classNeeds[t.Class]}
		if backups := orZero(t.Addons).Backups; backups != nil {
			plan.Backups = toPrice(backups.Price, backups.RegionPrices)
		}
		catalog.Types[t.ID] = plan
	}
	for _, i := range images {
		image := cloud.Image{CloudInit: slices.Contains(i.Capabilities, "cloud-init"), Public: i.IsPublic, Vendor: i.Vendor}
		if i.Status != linodego.ImageStatusAvailable {
			image.Unready = string(i.Status)
		}
		catalog.Images[i.ID] = image
	}
	return catalog, nil
}
