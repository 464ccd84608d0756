package linode

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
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

// withReadiness takes an attached volume to be ready if Linode leaves io_ready out.
// linodego shows that as false, which would be a wait without end.
func withReadiness(ctx context.Context, read func() ([]cloud.Volume, error)) ([]cloud.Volume, error) {
	var answers bytes.Buffer
	exchangeOf(ctx).copy = &answers
	volumes, err := read()
	type stated struct {
		ID      int
		IOReady *bool `json:"io_ready"`
		Data    []stated
	}
	silent := map[int]bool{}
	for decoder := json.NewDecoder(&answers); ; {
		var answer stated
		if decoder.Decode(&answer) != nil {
			break
		}
		for _, v := range append(answer.Data, answer) {
			silent[v.ID] = v.IOReady == nil
		}
	}
	for i, v := range volumes {
		if silent[v.ID] {
			volumes[i].IOReady = v.InstanceID != 0 && v.Status != cloud.VolumeCreating && !cloud.VolumeBroken(v.Status)
		}
	}
	return volumes, err
}

func oneVolume(v *linodego.Volume, err error) ([]cloud.Volume, error) {
	if err != nil || v.ID == 0 {
		return nil, cmp.Or(err, errWrongAnswer)
	}
	return []cloud.Volume{toVolume(v)}, nil
}

func toVolume(v *linodego.Volume) cloud.Volume {
	return cloud.Volume{
		ID: v.ID, Label: v.Label, Region: v.Region, Status: string(v.Status), SizeGB: v.Size, Tags: v.Tags, Created: orZero(v.Created),
		Device: cmp.Or(v.FilesystemPath, "/dev/disk/by-id/scsi-0Linode_Volume_"+v.Label), InstanceID: orZero(v.LinodeID), IOReady: v.IOReady,
	}
}
