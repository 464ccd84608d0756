package doctor

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// slotScopes counts retained slots too, which the token must be able to watch and delete.
func slotScopes(e Evidence) (needs []preflight.Scope) {
	var volumes, addresses, domains bool
	count := func(s *v1.Slots) {
		if s != nil {
			volumes, addresses, domains = volumes || len(s.Volumes) > 0, addresses || s.ReservedIP, domains || s.DNS != nil
		}
	}
	for _, owner := range state.Fleets(e.State) {
		count(v1.SlotsOf(owner))
	}
	for _, slot := range state.Slots.List(e.State) {
		count(&slot.Spec.Slots)
	}
	need := func(used bool, scope, field string) {
		if used {
			needs = append(needs, preflight.Scope{Name: scope, For: field})
		}
	}
	need(volumes, cloud.ScopeVolumes, "slots.volumes")
	need(addresses, cloud.ScopeAddresses, "slots.reservedIP")
	need(domains, cloud.ScopeDomains, "slots.dns")
	return needs
}
