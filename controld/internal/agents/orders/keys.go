package orders

import (
	"reflect"
	"slices"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Keys returns the SSH keys that a machine should have, and those that its instance was created with.
func Keys(h *state.History, m *v1.Machine) *agentproto.Keys {
	keys := &agentproto.Keys{Declared: revision.Settings(h.Current(), m.Spec.FailureDomain).AuthorizedKeys}
	if !m.Status.Instance.Adopted {
		keys.Initial = lifecycle.Provider(m).AuthorizedKeys
	}
	return keys
}

// HistoryMatters reports whether a change to a fleet's history can change the orders of machines whose records stay as they are.
func HistoryMatters(old, updated *state.History) bool {
	was, is := old.Current().Template.Spec.ProviderSpec.Value, updated.Current().Template.Spec.ProviderSpec.Value
	differs := !slices.Equal(was.AuthorizedKeys, is.AuthorizedKeys)
	for _, regions := range []map[string]v1.LinodeSettings{was.Regions, is.Regions} {
		for region := range regions {
			differs = differs || !slices.Equal(revision.Settings(old.Current(), region).AuthorizedKeys, revision.Settings(updated.Current(), region).AuthorizedKeys)
		}
	}
	return differs || old.Rewritten != updated.Rewritten || !reflect.DeepEqual(revision.Apps(old), revision.Apps(updated))
}
