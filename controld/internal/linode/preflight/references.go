package preflight

import (
	"errors"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const references = "references"

// exists reports whether Linode showed the thing, and otherwise records why not.
func exists[T any](at Topic, what string, seen cloud.Seen[T]) bool {
	if seen.Missing() {
		at.Fail(what+" does not exist in this account", "correct it, or create it first")
	} else if !seen.Known() {
		at.Unasked(what, seen.Err)
	}
	return seen.Known()
}

// nearby reports whether the thing is in the instance's region, as it must be.
func nearby(at Topic, what, region string, v *v1.Linode) bool {
	if v.Region != "" && region != v.Region {
		at.Fail(fmt.Sprintf("%s is in %s, and the machines would be in %s", what, region, v.Region),
			"use one in "+v.Region+"; a pool names one for each region under regions")
		return false
	}
	return true
}

func subnetOf(v *v1.Linode, facts Facts) cloud.Seen[cloud.Subnet] {
	return Surveyed(facts, func(s *cloud.Survey) cloud.Seen[cloud.Subnet] { return s.Subnets[v.VPC.SubnetID] })
}

func balancers(r *Report, v *v1.Linode, facts Facts) {
	for i, ref := range v.NodeBalancers {
		at, what := r.On(references, fmt.Sprintf("nodeBalancers[%d].id", i)), fmt.Sprint("NodeBalancer ", ref.ID)
		nb := Surveyed(facts, func(s *cloud.Survey) cloud.Seen[cloud.NodeBalancer] { return s.NodeBalancers[ref.ID] })
		if !exists(at, what, nb) || !nearby(at, what, nb.Value.Region, v) || !reaches(at, what, nb.Value, v, facts) {
			continue
		}
		at, what = r.On(references, fmt.Sprintf("nodeBalancers[%d].configID", i)), fmt.Sprintf("config %d of %s", ref.ConfigID, what)
		if port := facts.Survey.Value.Ports[cloud.Balancer{ID: ref.ID, ConfigID: ref.ConfigID}]; exists(at, what, port) {
			at.Pass("%s exists in %s, with check: %s", what, nb.Value.Region, port.Value.Check)
		}
	}
}

func reaches(at Topic, what string, nb cloud.NodeBalancer, v *v1.Linode, facts Facts) bool {
	_, err := nb.Addresses(network(v))
	if obstacle, ok := errors.AsType[*cloud.Obstacle](err); ok {
		at.Fail(what+" could not reach the machines: "+obstacle.Cause, obstacle.NextStep)
		return false
	}
	if v.VPC == nil || len(nb.VPCs) == 0 {
		return true
	}
	if own := subnetOf(v, facts); own.Known() && !slices.Contains(nb.VPCs, own.Value.VPC) {
		at.Fail(fmt.Sprintf("%s was made with VPC %d, and subnet %d is in VPC %d", what, nb.VPCs[0], v.VPC.SubnetID, own.Value.VPC),
			"set vpc.subnetID to a subnet of the NodeBalancer's VPC")
		return false
	}
	return true
}

func firewall(r *Report, v *v1.Linode, facts Facts) {
	if v.FirewallID == 0 {
		return
	}
	at, what := r.On(references, "firewallID"), fmt.Sprint("firewall ", v.FirewallID)
	switch on := Surveyed(facts, func(s *cloud.Survey) cloud.Seen[bool] { return s.FirewallsOn[v.FirewallID] }); {
	case !exists(at, what, on):
	case on.Value:
		at.Pass("%s exists", what)
	default:
		at.Warn(what+" is disabled, so it filters nothing", "enable it in Cloud Manager")
	}
}

func subnet(r *Report, v *v1.Linode, facts Facts) {
	if v.VPC == nil {
		return
	}
	at, what := r.On(references, "vpc.subnetID"), fmt.Sprint("subnet ", v.VPC.SubnetID)
	if seen := subnetOf(v, facts); exists(at, what, seen) && nearby(at, what, seen.Value.Region, v) {
		at.Pass("%s exists in %s", what, seen.Value.Region)
	}
}

func users(r *Report, v *v1.Linode, facts Facts) {
	for i, name := range v.AuthorizedUsers {
		at, what := r.On(references, fmt.Sprintf("authorizedUsers[%d]", i)), "Linode user "+name
		switch keys := Surveyed(facts, func(s *cloud.Survey) cloud.Seen[int] { return s.UserKeys[name] }); {
		case !exists(at, what, keys):
		case keys.Value > 0:
			at.Pass("%s exists and has an SSH key", what)
		default:
			at.Warn(what+" has no SSH keys, so could not log in", "add one to that user's profile")
		}
	}
}
