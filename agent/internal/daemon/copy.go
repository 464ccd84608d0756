package daemon

import (
	"fmt"
	"log/slog"
	"maps"

	"github.com/skein-fleet/skein/agent/internal/state"
)

// bindToInstance ties the identity to the instance that it is first used on. A
// captured image has the key, the orders and any unfinished drain of its source,
// and must act on none of them.
func bindToInstance(store *state.Store, here map[string]string, log *slog.Logger) error {
	known := store.Get().Identity.Instance
	for source, id := range here {
		if was := known[source]; was != "" && was != id {
			return fmt.Errorf("this is instance %s, and its disk is a copy of that of instance %s, whose machine it must not act as; "+
				"`skein adopt` makes it a machine of its own", id, was)
		}
	}
	all := map[string]string{}
	maps.Copy(all, known)
	maps.Copy(all, here)
	if maps.Equal(all, known) {
		return nil
	}
	// A machine with a full disk must still be able to drain.
	if err := store.Update(func(s *state.State) { s.Identity.Instance = all }); err != nil {
		log.Warn("could not record which instance this is", "error", err)
	}
	return nil
}
