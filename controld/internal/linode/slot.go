package linode

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// dispatchSlot carries out the calls about what outlives instances.
func (c *Client) dispatchSlot(ctx context.Context, s *session, call cloud.Call) (r cloud.Result, err error) {
	switch volume, record := call.Volume, call.Record; call.Op {
	case cloud.OpListVolumes:
		r.Volumes, err = c.listVolumes(ctx, call.Tag, call.Label)
	case cloud.OpGetVolume:
		r.Volumes, err = oneVolume(c.api.GetVolume(ctx, volume.ID))
	case cloud.OpCreateVolume:
		r.Volumes, err = c.createVolume(ctx, volume)
	case cloud.OpAttachVolume:
		_, err = c.api.AttachVolume(ctx, volume.ID, &linodego.VolumeAttachOptions{LinodeID: volume.InstanceID, PersistAcrossBoots: new(true)})
	case cloud.OpDetachVolume:
		err = c.api.DetachVolume(ctx, volume.ID)
	case cloud.OpResizeVolume:
		err = c.api.ResizeVolume(ctx, volume.ID, linodego.VolumeResizeOptions{Size: volume.SizeGB})
	case cloud.OpDeleteVolume:
		err = c.api.DeleteVolume(ctx, volume.ID)
	case cloud.OpListAddresses:
		r.Addresses, err = c.listAddresses(ctx, call.Tag)
	case cloud.OpGetAddress:
		r.Addresses, err = oneAddress(c.api.GetReservedIPAddress(ctx, call.Address.IPv4))
	case cloud.OpReserveAddress:
		r.Addresses, err = oneAddress(c.api.ReserveIPAddress(ctx, linodego.ReserveIPOptions{Region: call.Address.Region, Tags: call.Address.Tags}))
	case cloud.OpReleaseAddress:
		err = c.api.DeleteReservedIPAddress(ctx, call.Address.IPv4)
	case cloud.OpListRecords:
		r.Records, err = c.listRecords(ctx, record.DomainID, record.Name)
	case cloud.OpCreateRecord:
		r.Records, err = c.createRecord(ctx, record)
	case cloud.OpUpdateRecord:
		_, err = c.api.UpdateDomainRecord(ctx, record.DomainID, record.ID, linodego.DomainRecordUpdateOptions{Target: record.Target, TTLSec: record.TTL})
	case cloud.OpDeleteRecord:
		err = c.api.DeleteDomainRecord(ctx, record.DomainID, record.ID)
	case cloud.OpPrices:
		r.Prices = c.prices(ctx, s)
	case cloud.OpVPCAddress:
		r.VPCAddress, err = c.subnetAddress(ctx, call.InstanceID, call.Backend.SubnetID)
	default:
		err = newError(cloud.Invalid, fmt.Sprintf("unknown operation %q", call.Op))
	}
	return r, err
}

func (c *Client) listAddresses(ctx context.Context, tag string) (found []cloud.Address, err error) {
	listed, err := c.api.ListReservedIPAddresses(ctx, listing(0, map[string]string{"tags": tag}))
	for i := range listed {
		if one, wrong := oneAddress(&listed[i], nil); wrong == nil && hasTag(listed[i].Tags, tag) {
			found = append(found, one...)
		}
	}
	return found, err
}

func oneAddress(ip *linodego.InstanceIP, err error) ([]cloud.Address, error) {
	if err != nil {
		return nil, err
	}
	if _, err := netip.ParseAddr(ip.Address); err != nil {
		return nil, errWrongAnswer
	}
	return []cloud.Address{{IPv4: ip.Address, Region: ip.Region, Tags: ip.Tags, InstanceID: ip.LinodeID, Assigned: ip.LinodeID != 0 || ip.AssignedEntity != nil}}, nil
}

func (c *Client) listRecords(ctx context.Context, domainID int, name string) (found []cloud.Record, err error) {
	var filter map[string]string
	if name != "" {
		filter = map[string]string{"name": name}
	}
	listed, err := c.api.ListDomainRecords(ctx, domainID, listing(0, filter))
	for i := range listed {
		if r := &listed[i]; r.ID != 0 && (name == "" || strings.EqualFold(r.Name, name)) {
			found = append(found, toRecord(domainID, r))
		}
	}
	return found, err
}

func (c *Client) createRecord(ctx context.Context, r cloud.Record) ([]cloud.Record, error) {
	made, err := c.api.CreateDomainRecord(ctx, r.DomainID, linodego.DomainRecordCreateOptions{Type: linodego.DomainRecordType(r.Type), Name: r.Name, Target: r.Target, TTLSec: r.TTL})
	if err != nil {
		return nil, err
	}
	if made.ID == 0 {
		return nil, errWrongAnswer
	}
	return []cloud.Record{toRecord(r.DomainID, made)}, nil
}

func toRecord(domainID int, r *linodego.DomainRecord) cloud.Record {
	return cloud.Record{DomainID: domainID, ID: r.ID, Type: string(r.Type), Name: strings.ToLower(r.Name), Target: r.Target, TTL: r.TTLSec}
}
