package linode

import (
	"context"
	"fmt"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// usualGroupLimit stands in when a region does not state its own.
const usualGroupLimit = 5

func (c *Client) ensureGroup(ctx context.Context, g cloud.Group) (cloud.Group, error) {
	var err error
	if g.Limit, err = c.groupLimit(ctx, g.Region); err != nil {
		return g, err
	}
	if g.ID, g.Members, err = c.findGroup(ctx, g); err != nil || g.ID != 0 {
		return g, err
	}
	made, err := c.api.CreatePlacementGroup(ctx, linodego.PlacementGroupCreateOptions{
		Label:                g.Label,
		Region:               g.Region,
		PlacementGroupType:   linodego.PlacementGroupTypeAntiAffinityLocal,
		PlacementGroupPolicy: linodego.PlacementGroupPolicyStrict,
	})
	if err != nil {
		return g, err
	}
	if g.ID = made.ID; g.ID == 0 {
		return g, errWrongAnswer
	}
	return g, nil
}

func (c *Client) deleteGroup(ctx context.Context, g cloud.Group) error {
	if g.ID == 0 {
		var err error
		if g.ID, _, err = c.findGroup(ctx, g); err != nil {
			return err
		}
		if g.ID == 0 {
			return newError(cloud.NotFound, fmt.Sprintf("there is no placement group %s", g.Label))
		}
	}
	return c.api.DeletePlacementGroup(ctx, g.ID)
}

// findGroup returns the id of the group with g's label, and its region if it
// names one, or zero.
func (c *Client) findGroup(ctx context.Context, g cloud.Group) (id, members int, err error) {
	found, err := c.api.ListPlacementGroups(ctx, listing(0, map[string]string{"label": g.Label}))
	for _, candidate := range found {
		if candidate.Label == g.Label && (g.Region == "" || candidate.Region == g.Region) {
			return candidate.ID, len(candidate.Members), nil
		}
	}
	return 0, 0, err
}

func (c *Client) groupLimit(ctx context.Context, regionID string) (int, error) {
	c.mu.Lock()
	limit, known := c.groupLimits[regionID]
	c.mu.Unlock()
	if known {
		return limit, nil
	}
	region, err := c.api.GetRegion(ctx, regionID)
	if err != nil {
		return 0, err
	}
	limit = usualGroupLimit
	if limits := region.PlacementGroupLimits; limits != nil && limits.MaximumLinodesPerPG > 0 {
		limit = limits.MaximumLinodesPerPG
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groupLimits[regionID] = limit
	return limit, nil
}
