package linode

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

var privateRange = netip.MustParsePrefix("192.168.128.0/17")

// listing returns options for one use: linodego writes to them. Page zero
// fetches all pages.
func listing(page int, filter map[string]string) *linodego.ListOptions {
	opts := &linodego.ListOptions{PageOptions: &linodego.PageOptions{Page: page}, PageSize: cloud.PageSize}
	if filter != nil {
		encoded, _ := json.Marshal(filter) // strings always encode
		opts.Filter = string(encoded)
	}
	return opts
}

func (c *Client) list(ctx context.Context, tag string, page int) ([]cloud.Instance, int, error) {
	// In id order, a create between two pages shifts nothing.
	opts := listing(max(page, 1), map[string]string{"tags": tag, "+order_by": "id", "+order": "asc"})
	found, err := c.api.ListInstances(ctx, opts)
	return keep(found, toInstance, func(in cloud.Instance) bool { return in.ID != 0 && cloud.HasTag(in.Tags, tag) }), max(opts.Pages, 1), err
}

func (c *Client) find(ctx context.Context, label string) ([]cloud.Instance, error) {
	found, err := c.api.ListInstances(ctx, listing(1, map[string]string{"label": label}))
	return keep(found, toInstance, func(in cloud.Instance) bool { return in.ID != 0 && strings.EqualFold(in.Label, label) }), err
}

// keep converts the entries of a listing that are wanted. Linode's filters may match more than was asked for.
func keep[T, U any](listed []T, convert func(*T) U, wanted func(U) bool) (kept []U) {
	for i := range listed {
		if item := convert(&listed[i]); wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (c *Client) get(ctx context.Context, id int) (cloud.Instance, error) {
	return oneInstance(c.api.GetInstance(ctx, id))
}

// retag reads before it writes, because Linode only replaces the whole list.
func (c *Client) retag(ctx context.Context, call cloud.Call) (cloud.Instance, error) {
	in, err := c.get(ctx, call.InstanceID)
	if err != nil {
		return in, err
	}
	tags := []string{} // not nil, which linodego would leave out
	for _, tag := range slices.Concat(in.Tags, call.AddTags) {
		if !cloud.HasTag(tags, tag) && (cloud.HasTag(call.AddTags, tag) || !cloud.HasTag(call.RemoveTags, tag)) {
			tags = append(tags, tag)
		}
	}
	if slices.Equal(tags, in.Tags) {
		return in, nil
	}
	return oneInstance(c.api.UpdateInstance(ctx, in.ID, linodego.InstanceUpdateOptions{Tags: tags}))
}

func (c *Client) maintenance(ctx context.Context) ([]int, error) {
	entries, err := c.api.ListMaintenances(ctx, listing(0, nil))
	var ids []int
	for _, m := range entries {
		if m.Entity != nil && m.Entity.Type == "linode" && underWay(m, time.Now()) {
			ids = append(ids, m.Entity.ID)
		}
	}
	return ids, err
}

// underWay leans towards yes, since maintenance only ever spares a machine.
func underWay(m linodego.AccountMaintenance, now time.Time) bool {
	switch m.Status {
	case "completed", "canceled":
		return false
	case "pending", "scheduled":
		start := cmp.Or(m.StartTime, m.When, m.NotBefore) //nolint:staticcheck // older entries have only When
		return start == nil || !start.After(now)
	default:
		return true
	}
}

func oneInstance(in *linodego.Instance, err error) (cloud.Instance, error) {
	if err != nil || in.ID == 0 {
		return cloud.Instance{}, cmp.Or(err, errWrongAnswer)
	}
	return toInstance(in), nil
}

func toInstance(in *linodego.Instance) cloud.Instance {
	out := cloud.Instance{
		ID: in.ID, Label: in.Label, Status: string(in.Status),
		Region: in.Region, Type: in.Type, Image: in.Image, Tags: in.Tags, Created: orZero(in.Created),
	}
	out.IPv6, _, _ = strings.Cut(in.IPv6, "/")
	for _, ip := range in.IPv4 {
		address, valid := netip.AddrFromSlice(ip.To4())
		if privateRange.Contains(address) {
			out.PrivateIP = cmp.Or(out.PrivateIP, address.String())
		} else if valid {
			out.PublicIPv4 = cmp.Or(out.PublicIPv4, address.String())
		}
	}
	return out
}
