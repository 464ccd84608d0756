package api

import (
	"cmp"
	"net"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/members"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// nodeExporterPort is where most hosts serve their metrics.
const nodeExporterPort = "9100"

// targetGroup is one entry of Prometheus's HTTP service discovery.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

func addressesByKind(a host.Addresses) map[string]string {
	return map[string]string{"public": a.Public, "private": a.Private, "vpc": a.VPC, "ipv6": a.IPv6}
}

// prometheusTargets lists machines that are not ready too, since those are the ones worth watching.
func prometheusTargets(r *request) error {
	query := r.URL.Query()
	port, kind, only := cmp.Or(query.Get("port"), nodeExporterPort), cmp.Or(query.Get("address"), "public"), query.Get("fleet")
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return apierrors.NewBadRequest("port must be a number from 1 to 65535")
	}
	if _, known := addressesByKind(host.Addresses{})[kind]; !known {
		return apierrors.NewBadRequest("address must be public, private, vpc or ipv6")
	}
	groups := []targetGroup{}
	for _, owner := range state.Fleets(r.view) {
		if only != "" && only != owner.GetName() {
			continue
		}
		for _, m := range members.Machines(r.view, owner) {
			member, listed := members.Of(m, lifecycle.ReplacementStopped(owner))
			addresses := addressesByKind(member.Addresses)
			if !listed || addresses[kind] == "" {
				continue
			}
			labels := map[string]string{
				"__meta_skein_fleet": owner.GetName(), "__meta_skein_machine": member.Name, "__meta_skein_slot": member.Slot,
				"__meta_skein_region": member.Region, "__meta_skein_ready": strconv.FormatBool(member.Ready),
			}
			for kind, address := range addresses {
				labels["__meta_skein_address_"+kind] = address
			}
			groups = append(groups, targetGroup{Targets: []string{net.JoinHostPort(addresses[kind], port)}, Labels: labels})
		}
	}
	return reply(r, http.StatusOK, groups)
}
