package boot

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
)

// Supplier gives a new instance what it needs to reach the hub: a join token, and
// the agent's package.
type Supplier struct {
	config *config.Config
	dir    *datadir.Dir
	store  *state.Store
	// shelf hashes the packages when they are first needed, which keeps start-up quick.
	shelf func() *shelf
}

// NewSupplier serves the packages in the config's agentPackages folder.
func NewSupplier(cfg *config.Config, dir *datadir.Dir, store *state.Store) *Supplier {
	return &Supplier{config: cfg, dir: dir, store: store, shelf: sync.OnceValue(func() *shelf {
		return newShelf(cfg.AgentPackages, dir.Path(datadir.AgentPackages))
	})}
}

// Warning is empty if this server has an agent package to offer.
func (b *Supplier) Warning() string {
	if len(b.shelf().current) > 0 {
		return ""
	}
	return fmt.Sprintf("server %s has no agent packages in %s, so a new machine enrols only if its image already has skein-agent", b.config.Name, b.config.AgentPackages)
}

// ServePackage serves an agent package by its hash, to anyone.
func (b *Supplier) ServePackage(w http.ResponseWriter, r *http.Request) {
	if path, ok := b.shelf().paths[r.PathValue("sha256")]; ok {
		http.ServeFile(w, r, path)
	} else {
		http.NotFound(w, r)
	}
}

// Endpoints are the addresses that agents are told to call.
func (b *Supplier) Endpoints(view state.View) []string {
	endpoints := slices.Clone(b.config.AgentEndpoints)
	if len(endpoints) == 0 {
		for _, s := range state.Servers.List(view) {
			endpoints = append(endpoints, s.Address(s.Ports.Agent))
		}
	}
	return endpoints
}

// Token is the join token of the machine with this uid.
func (b *Supplier) Token(uid string) string {
	return certs.Token{
		Role: certs.RoleAgent, Endpoints: b.Endpoints(b.store.View()), CA: certs.Fingerprint(b.dir.Trust().CA.Cert.Raw),
		ID: uid, Secret: b.dir.Key.JoinSecret(uid),
	}.Encode()
}

// Packages lists the agent packages that new machines are offered.
func (b *Supplier) Packages() []Package { return b.shelf().current }

func (b *Supplier) input(uid, hostname, own string) Input {
	return Input{User: own, Hostname: hostname, JoinToken: b.Token(uid), Endpoints: b.Endpoints(b.store.View()), Packages: b.Packages()}
}

// UserData adds Skein's part to a user's own.
func (b *Supplier) UserData(uid, hostname, own string) (string, error) {
	return Build(b.input(uid, hostname, own))
}

// CheckUserData judges a user's own part, beside that of a machine with such a uid.
func (b *Supplier) CheckUserData(uid, own string) (warning string, err error) {
	return Check(b.input(uid, "", own))
}

// Offer is the agent that machines can be upgraded to.
func (b *Supplier) Offer() plan.Offer { return b.shelf().agent }
