package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/skein-fleet/skein/agent/internal/app"
	"github.com/skein-fleet/skein/agent/internal/sshkeys"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// bindToInstance ties the identity to the instance that it is first used on. A
// captured image has the key, the orders and any unfinished drain of its source,
// and must act on none of them.
func bindToInstance(store *state.Store, here map[string]string, log *slog.Logger) error {
	known := store.Get().Identity.Instance
	if id, was := moved(known, here); was != "" {
		return fmt.Errorf("this is instance %s, but its disk is a copy of that of instance %s, so the agent will not start; "+
			"`skein adopt` makes it a machine of its own", id, was)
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

// moved names both instances if the disk is no longer on the one that it knows.
func moved(known, here map[string]string) (id, was string) {
	for source, id := range here {
		if was := known[source]; was != "" && was != id {
			return id, was
		}
	}
	return "", ""
}

// become starts afresh as another machine. A host that was released keeps its
// files. A copy that Forget did not clear loses its source's with its first orders.
func become(store *state.Store, uid string, here map[string]string) error {
	former := store.Get()
	if err := store.Become(uid); err != nil {
		return err
	}
	if _, was := moved(former.Identity.Instance, here); was == "" {
		return nil
	}
	return store.Update(func(s *state.State) { s.Placed = state.Placed{Secrets: former.Placed.Secrets, Keys: keysOf(former)} })
}

// keysOf returns every SSH key that Skein gave a machine.
func keysOf(s state.State) []string {
	if s.Work.Orders == nil || s.Work.Orders.Keys == nil {
		return s.Placed.Keys
	}
	return slices.Concat(s.Placed.Keys, s.Work.Orders.Keys.Declared, s.Work.Orders.Keys.Initial)
}

// Forget removes the application, the Secrets' files and the SSH keys of the machine that the
// state folder belongs to. An instance made from its image calls it at first boot.
func Forget(ctx context.Context, options Options) error {
	store, err := state.Open(options.StateDir)
	if err != nil {
		return err
	}
	defer store.Close()
	site, err := siteOf(options)
	if source := app.Open(ctx, site, options.StateDir); source.Spec != nil && err == nil {
		err = source.Remove(ctx)
	}
	keeper := newKeeper(store, options)
	return errors.Join(err, keeper.Wipe(nil), sshkeys.Keep(sshkeys.RootFile, agentproto.Keys{}, keysOf(store.Get()), func([]string) {}))
}
