package linode

import (
	"context"
	"sync"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// surveyWidth is how many reads of one kind are out at once.
const surveyWidth = 8

// survey reads everything afresh, since whoever asks may just have changed it.
// What is not answered in time is reported as such, beside the rest.
func (c *Client) survey(ctx context.Context, s *session, q cloud.Question) (*cloud.Survey, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	if err := c.readProfile(ctx, s); err != nil {
		return nil, err
	}
	out := cloud.Survey{ClockAhead: clockAhead(exchangeOf(ctx).date)}
	var balancers []int
	for _, b := range q.Balancers {
		balancers = append(balancers, b.ID)
	}
	var reads sync.WaitGroup
	reads.Go(func() { out.Token = c.token(ctx, s, began) })
	reads.Go(func() { out.Account = c.account(ctx, s, began) })
	reads.Go(func() { out.NodeBalancers = lookAll(ctx, s, readBalancers, balancers, c.readBalancerWithVPCs) })
	reads.Go(func() { out.Ports = lookAll(ctx, s, readBalancers, q.Balancers, c.readPort) })
	reads.Go(func() { out.FirewallsOn = lookAll(ctx, s, readFirewalls, q.Firewalls, c.firewallIsOn) })
	reads.Go(func() { out.UserKeys = lookAll(ctx, s, readAccount, q.Users, c.userKeys) })
	reads.Go(func() { out.Subnets = c.subnets(ctx, s, q.Subnets) })
	reads.Wait()
	return &out, nil
}

func clockAhead(date time.Time) cloud.Seen[time.Duration] {
	if date.IsZero() {
		return cloud.Seen[time.Duration]{Err: newError(cloud.Outage, "its answer has no Date header")}
	}
	return cloud.Seen[time.Duration]{Value: time.Until(date.Add(time.Second / 2))} // The header drops the fraction.
}

func lookAll[K comparable, V any](ctx context.Context, s *session, scope string, keys []K, read func(context.Context, K) (V, error)) map[K]cloud.Seen[V] {
	var mu sync.Mutex
	var reads sync.WaitGroup
	found, places := map[K]cloud.Seen[V]{}, make(chan struct{}, surveyWidth)
	asked := map[K]bool{}
	for _, key := range keys {
		if asked[key] {
			continue
		}
		asked[key] = true
		places <- struct{}{}
		reads.Go(func() {
			defer func() { <-places }()
			seen := look(ctx, s, scope, func(ctx context.Context) (V, error) { return read(ctx, key) })
			mu.Lock()
			defer mu.Unlock()
			found[key] = seen
		})
	}
	reads.Wait()
	return found
}

func (c *Client) readBalancerWithVPCs(ctx context.Context, id int) (cloud.NodeBalancer, error) {
	nb, err := c.readBalancer(ctx, id)
	if err == nil && nb.Connectivity == string(cloud.VPCAddress) {
		configs, _ := c.api.ListNodeBalancerVPCConfigs(ctx, id, listing(0, nil)) // Not every account may ask.
		for _, config := range configs {
			nb.VPCs = append(nb.VPCs, config.VPCID)
		}
	}
	return nb, err
}

func (c *Client) firewallIsOn(ctx context.Context, id int) (bool, error) {
	firewall, err := c.api.GetFirewall(ctx, id)
	if err != nil {
		return false, err
	}
	if firewall.Status == linodego.FirewallDeleted {
		return false, newError(cloud.NotFound, "deleted")
	}
	return firewall.Status != linodego.FirewallDisabled, nil
}

func (c *Client) userKeys(ctx context.Context, name string) (int, error) {
	user, err := c.api.GetUser(ctx, name)
	if err != nil {
		return 0, err
	}
	return len(user.SSHKeys), nil
}

// subnets lists the VPCs, because a subnet cannot be read by its own id.
func (c *Client) subnets(ctx context.Context, s *session, ids []int) map[int]cloud.Seen[cloud.Subnet] {
	if len(ids) == 0 {
		return nil
	}
	vpcs := look(ctx, s, "", func(ctx context.Context) ([]linodego.VPC, error) { return c.api.ListVPCs(ctx, listing(0, nil)) })
	absent := newError(cloud.NotFound, "Not found")
	if !vpcs.Known() {
		absent = newError(cloud.Outage, vpcs.Err.Reason) // Even a 404 says nothing of one subnet.
	}
	found := map[int]cloud.Seen[cloud.Subnet]{}
	for _, id := range ids {
		found[id] = cloud.Seen[cloud.Subnet]{Err: absent}
	}
	for _, vpc := range vpcs.Value {
		for _, subnet := range vpc.Subnets {
			found[subnet.ID] = cloud.Seen[cloud.Subnet]{Value: cloud.Subnet{VPC: vpc.ID, Region: vpc.Region}}
		}
	}
	return found
}
