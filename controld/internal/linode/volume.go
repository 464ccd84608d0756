package linode

import (
	"cmp"
	"context"
	"strings"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

func (c *Client) listVolumes(ctx context.Context, tag, label string) ([]cloud.Volume, error) {
	if label != "" {
		listed, err := c.api.ListVolumes(ctx, listing(0, map[string]string{"label": label}))
		return keep(listed, toVolume, func(v cloud.Volume) bool { return v.ID != 0 && strings.EqualFold(v.Label, label) }), err
	}
	listed, err := c.api.ListVolumes(ctx, listing(0, map[string]string{"tags": tag}))
	return keep(listed, toVolume, func(v cloud.Volume) bool { return v.ID != 0 && cloud.HasTag(v.Tags, tag) }), err
}

func (c *Client) createVolume(ctx context.Context, v cloud.Volume) ([]cloud.Volume, error) {
	return oneVolume(c.api.CreateVolume(ctx, linodego.VolumeCreateOptions{Label: v.Label, Region: v.Region, Size: v.SizeGB, Tags: v.Tags}))
}

func oneVolume(v *linodego.Volume, err error) ([]cloud.Volume, error) {
	if err != nil || v.ID == 0 {
		return nil, cmp.Or(err, errWrongAnswer)
	}
	return []cloud.Volume{toVolume(v)}, nil
}

func toVolume(v *linodego.Volume) cloud.Volume {
	return cloud.Volume{
		ID: v.ID, Label: v.Label, Region: v.Region, Status: string(v.Status), SizeGB: v.Size, Tags: v.Tags,
		Device: v.FilesystemPath, InstanceID: orZero(v.LinodeID), IOReady: v.IOReady,
	}
}
