// Package price says what machines cost a month, in US dollars.
package price

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Of prices an instance as described, but of the type given. It reports false if the catalog, which may be nil, lacks that.
func Of(catalog *cloud.Catalog, v *v1.Linode, plan string) (float64, bool) {
	if catalog == nil {
		return 0, false
	}
	offer, ok := catalog.Types[plan]
	monthly := offer.Instance.In(v.Region)
	if catalog.ForcedBackups || revision.IsSet(v.BackupsEnabled) {
		monthly += offer.Backups.In(v.Region)
	}
	return monthly, ok
}

// Machine prices a machine by the type that it really has.
func Machine(catalog *cloud.Catalog, m *v1.Machine) (float64, bool) {
	return Of(catalog, lifecycle.Provider(m), m.Type())
}
