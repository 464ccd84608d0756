package linode

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

func (c *Client) listAddresses(ctx context.Context, tag string) (found []cloud.Address, err error) {
	listed, err := c.api.ListReservedIPAddresses(ctx, listing(0, map[string]string{"tags": tag}))
	for i := range listed {
		if one, wrong := oneAddress(&listed[i], nil); wrong == nil && cloud.HasTag(listed[i].Tags, tag) {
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

func (c *Client) listRecords(ctx context.Context, domainID int, name string) ([]cloud.Record, error) {
	var filter map[string]string
	if name != "" {
		filter = map[string]string{"name": name}
	}
	listed, err := c.api.ListDomainRecords(ctx, domainID, listing(0, filter))
	convert := func(r *linodego.DomainRecord) cloud.Record { return toRecord(domainID, r) }
	return keep(listed, convert, func(r cloud.Record) bool { return r.ID != 0 && (name == "" || strings.EqualFold(r.Name, name)) }), err
}

func (c *Client) createRecord(ctx context.Context, r cloud.Record) ([]cloud.Record, error) {
	made, err := c.api.CreateDomainRecord(ctx, r.DomainID, linodego.DomainRecordCreateOptions{Type: linodego.DomainRecordType(r.Type), Name: r.Name, Target: r.Target, TTLSec: r.TTL})
	if err != nil || made.ID == 0 {
		return nil, cmp.Or(err, errWrongAnswer)
	}
	return []cloud.Record{toRecord(r.DomainID, made)}, nil
}

func toRecord(domainID int, r *linodego.DomainRecord) cloud.Record {
	return cloud.Record{DomainID: domainID, ID: r.ID, Type: string(r.Type), Name: strings.ToLower(r.Name), Target: r.Target, TTL: r.TTLSec}
}
