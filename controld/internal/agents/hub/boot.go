package hub

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
)

// Boot gives a new instance what it needs to reach the hub: a join token, and
// the agent's package.
type Boot struct {
	config *config.Config
	dir    *datadir.Dir
	store  *state.Store
	// shelf hashes the packages when they are first needed, which keeps start-up quick.
	shelf func() *shelf
}

// NewBoot serves the packages in the config's agentPackages folder.
func NewBoot(cfg *config.Config, dir *datadir.Dir, store *state.Store) *Boot {
	return &Boot{config: cfg, dir: dir, store: store, shelf: sync.OnceValue(func() *shelf {
		return newShelf(cfg.AgentPackages, dir.Path(datadir.AgentPackages))
	})}
}

// Warning is empty if this server has an agent package to offer.
func (b *Boot) Warning() string {
	if len(b.shelf().current) > 0 {
		return ""
	}
	return fmt.Sprintf("server %s has no agent packages in %s, so a new machine enrols only if its image already has skein-agent", b.config.Name, b.config.AgentPackages)
}

func (b *Boot) servePackage(w http.ResponseWriter, r *http.Request) {
	if path, ok := b.shelf().paths[r.PathValue("sha256")]; ok {
		http.ServeFile(w, r, path)
	} else {
		http.NotFound(w, r)
	}
}

func (b *Boot) endpoints(view state.View) []string {
	endpoints := slices.Clone(b.config.AgentEndpoints)
	if len(endpoints) == 0 {
		for _, s := range state.Servers.List(view) {
			endpoints = append(endpoints, s.Address(s.Ports.Agent))
		}
	}
	return endpoints
}

// Token is the join token of the machine with this uid.
func (b *Boot) Token(uid string) string {
	return certs.Token{
		Role: certs.RoleAgent, Endpoints: b.endpoints(b.store.View()), CA: certs.Fingerprint(b.dir.Trust().CA.Cert.Raw),
		ID: uid, Secret: b.dir.Key.JoinSecret(uid),
	}.Encode()
}

// Packages lists the agent packages that new machines are offered.
func (b *Boot) Packages() []boot.Package { return b.shelf().current }

func (b *Boot) input(uid, hostname, own string) boot.Input {
	return boot.Input{User: own, Hostname: hostname, JoinToken: b.Token(uid), Endpoints: b.endpoints(b.store.View()), Packages: b.Packages()}
}

// UserData adds Skein's part to a user's own.
func (b *Boot) UserData(uid, hostname, own string) (string, error) {
	return boot.Build(b.input(uid, hostname, own))
}

// CheckUserData judges a user's own part, beside that of a machine with such a uid.
func (b *Boot) CheckUserData(uid, own string) (warning string, err error) {
	return boot.Check(b.input(uid, "", own))
}
