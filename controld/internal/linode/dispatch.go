package linode

import (
	"context"
	"fmt"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// dispatch has a case for each row of the table of calls.
func (c *Client) dispatch(ctx context.Context, s *session, call cloud.Call) (r cloud.Result, err error) {
	switch volume, record := call.Volume, call.Record; call.Op {
	case cloud.OpList:
		r.Instances, r.Pages, err = c.list(ctx, call.Tag, call.Page)
	case cloud.OpFind:
		r.Instances, err = c.find(ctx, call.Label)
	case cloud.OpGet:
		r.Instance, err = c.get(ctx, call.InstanceID)
	case cloud.OpCreate:
		r.Instance, err = c.create(ctx, s, call.Label, call.Create)
	case cloud.OpDelete:
		err = c.api.DeleteInstance(ctx, call.InstanceID)
	case cloud.OpReboot:
		err = c.api.RebootInstance(ctx, call.InstanceID, linodego.InstanceRebootOptions{})
	case cloud.OpShutdown:
		err = c.api.ShutdownInstance(ctx, call.InstanceID)
	case cloud.OpRetag:
		r.Instance, err = c.retag(ctx, call)
	case cloud.OpMaintenance:
		r.Maintenance, err = c.maintenance(ctx)
	case cloud.OpCatalog:
		r.Catalog, err = c.catalog(ctx, s)
	case cloud.OpListNodes:
		if r.Port, err = c.port(ctx, s, call.Balancer); err == nil {
			r.Nodes, err = c.listNodes(ctx, call.Balancer)
		}
	case cloud.OpAddNode:
		r.Node, err = c.addNode(ctx, s, call)
	case cloud.OpSetNodeMode:
		r.Node, err = c.setNodeMode(ctx, call.Balancer, call.Node)
	case cloud.OpRemoveNode:
		err = c.api.DeleteNodeBalancerNode(ctx, call.Balancer.ID, call.Balancer.ConfigID, call.Node.ID)
	case cloud.OpFindGroup:
		r.Groups, err = c.findGroups(ctx, call.Group)
	case cloud.OpCreateGroup:
		r.Groups, err = c.createGroup(ctx, call.Group)
	case cloud.OpDeleteGroup:
		err = c.api.DeletePlacementGroup(ctx, call.Group.ID)
	case cloud.OpToken:
		r.Token = c.token(ctx, s, ago(expiryLife))
	case cloud.OpSurvey:
		r.Survey, err = c.survey(ctx, s, orZero(call.Question))
	case cloud.OpListVolumes:
		r.Volumes, err = withReadiness(ctx, func() ([]cloud.Volume, error) { return c.listVolumes(ctx, call.Tag, call.Label) })
	case cloud.OpGetVolume:
		r.Volumes, err = withReadiness(ctx, func() ([]cloud.Volume, error) { return oneVolume(c.api.GetVolume(ctx, volume.ID)) })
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
	for i, v := range r.Volumes {
		if !v.Created.IsZero() { // It is compared with this server's times.
			r.Volumes[i].Created = v.Created.Add(-exchangeOf(ctx).skew)
		}
	}
	return r, err
}
