package linode

import (
	"cmp"
	"context"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// usualGroupLimit stands in when a region does not state its own.
const usualGroupLimit = 5

func (c *Client) createGroup(ctx context.Context, g cloud.Group) (_ []cloud.Group, err error) {
	if g.Limit, err = c.groupLimit(ctx, g.Region); err != nil {
		return nil, err
	}
	made, err := c.api.CreatePlacementGroup(ctx, linodego.PlacementGroupCreateOptions{
		Label:                g.Label,
		Region:               g.Region,
		PlacementGroupType:   linodego.PlacementGroupTypeAntiAffinityLocal,
		PlacementGroupPolicy: linodego.PlacementGroupPolicyStrict,
	})
	if err != nil || made.ID == 0 {
		return nil, cmp.Or(err, errWrongAnswer)
	}
	g.ID = made.ID
	return []cloud.Group{g}, nil
}

// findGroups returns those with g's label and region.
func (c *Client) findGroups(ctx context.Context, g cloud.Group) (found []cloud.Group, err error) {
	if g.Limit, err = c.groupLimit(ctx, g.Region); err != nil {
		return nil, err
	}
	listed, err := c.api.ListPlacementGroups(ctx, listing(0, map[string]string{"label": g.Label}))
	for _, candidate := range listed {
		if candidate.Label == g.Label && candidate.Region == g.Region {
			g.ID, g.Members = candidate.ID, len(candidate.Members)
			found = append(found, g)
		}
	}
	return found, err
}

// groupLimit asks once for each region.
func (c *Client) groupLimit(ctx context.Context, regionID string) (int, error) {
	return c.groupLimits.get(regionID, time.Time{}, func(int) (int, error) {
		region, err := c.api.GetRegion(ctx, regionID)
		if err != nil {
			return 0, err
		}
		if limit := orZero(region.PlacementGroupLimits).MaximumLinodesPerPG; limit > 0 {
			return limit, nil
		}
		return usualGroupLimit, nil
	})
}
