package linodesim

import (
	"net/http"
	"slices"

	"github.com/skein-fleet/skein/internal/each"
)

// Op names an API operation, in faults and in the ledger.
type Op string

// The operations that the Sim serves.
const (
	OpList        Op = "list" // instances, with any filter
	OpGet         Op = "get"
	OpCreate      Op = "create"
	OpUpdate      Op = "update"
	OpDelete      Op = "delete"
	OpReboot      Op = "reboot"
	OpShutdown    Op = "shutdown"
	OpAddresses   Op = "addresses"
	OpProfile     Op = "profile"
	OpMaintenance Op = "maintenance"
	OpCatalog     Op = "catalog" // regions, types and images
	OpListNodes   Op = "list-nodes"
	OpAddNode     Op = "add-node"
	OpSetNode     Op = "set-node"
	OpRemoveNode  Op = "remove-node"
	OpListGroups  Op = "list-groups"
	OpCreateGroup Op = "create-group"
	OpDeleteGroup Op = "delete-group"
	OpBalancer    Op = "balancer" // a NodeBalancer, its VPCs and its configs
	OpSettings    Op = "settings" // the account's settings and default firewalls
	OpTokens      Op = "tokens"
	OpFirewall    Op = "firewall"
	OpVPCs        Op = "vpcs"
	OpUser        Op = "user"
	OpFurnish     Op = "furnish" // making, listing and deleting NodeBalancers, VPCs and firewalls
)

type endpoint struct {
	method, path string
	op           Op
	class        class
	scope        string // empty: any valid token
	handle       func(*Sim, *request) reply
}

const (
	readLinodes    = "linodes:read_only"
	writeLinodes   = "linodes:read_write"
	readBalancers  = "nodebalancers:read_only"
	writeBalancers = "nodebalancers:read_write"
	readAccount    = "account:read_only"
	readFirewalls  = "firewall:read_only"
	configPath     = "/nodebalancers/{balancer}/configs/{config}"
	nodesPath      = configPath + "/nodes"
)

func endpoints() []endpoint {
	return slices.Concat(fleetEndpoints(), furnishEndpoints(), keptEndpoints())
}

func fleetEndpoints() []endpoint {
	return []endpoint{
		{"GET", "/linode/instances", OpList, classList, readLinodes, (*Sim).listInstances},
		{"POST", "/linode/instances", OpCreate, classCreate, writeLinodes, (*Sim).createInstance},
		{"GET", "/linode/instances/{id}", OpGet, classOther, readLinodes, onInstance((*Sim).getInstance)},
		{"PUT", "/linode/instances/{id}", OpUpdate, classOther, writeLinodes, onInstance((*Sim).updateInstance)},
		{"DELETE", "/linode/instances/{id}", OpDelete, classOther, writeLinodes, onInstance((*Sim).deleteInstance)},
		{"POST", "/linode/instances/{id}/reboot", OpReboot, classOther, writeLinodes, onInstance((*Sim).rebootInstance)},
		{"POST", "/linode/instances/{id}/shutdown", OpShutdown, classOther, writeLinodes, onInstance((*Sim).shutdownInstance)},
		{"GET", "/linode/instances/{id}/ips", OpAddresses, classOther, readLinodes, onInstance((*Sim).getAddresses)},
		{"GET", "/profile", OpProfile, classOther, "", (*Sim).getProfile},
		{"GET", "/account/maintenance", OpMaintenance, classList, "", (*Sim).listMaintenance},
		{"GET", "/regions", OpCatalog, classList, "", (*Sim).listRegions},
		{"GET", "/regions/{id}", OpCatalog, classOther, "", (*Sim).getRegion},
		{"GET", "/linode/types", OpCatalog, classList, "", (*Sim).listTypes},
		{"GET", "/images", OpCatalog, classImages, "", (*Sim).listImages},
		{"GET", nodesPath, OpListNodes, classList, readBalancers, onBalancer((*Sim).listNodes)},
		{"POST", nodesPath, OpAddNode, classOther, writeBalancers, onBalancer((*Sim).addNode)},
		{"PUT", nodesPath + "/{id}", OpSetNode, classOther, writeBalancers, onBalancer((*Sim).setNode)},
		{"DELETE", nodesPath + "/{id}", OpRemoveNode, classOther, writeBalancers, onBalancer((*Sim).removeNode)},
		{"GET", "/placement/groups", OpListGroups, classList, readLinodes, (*Sim).listGroups},
		{"POST", "/placement/groups", OpCreateGroup, classOther, writeLinodes, (*Sim).createGroup},
		{"DELETE", "/placement/groups/{id}", OpDeleteGroup, classOther, writeLinodes, (*Sim).deleteGroup},
		{"GET", "/nodebalancers/{balancer}", OpBalancer, classOther, readBalancers, (*Sim).getBalancer},
		{"GET", "/nodebalancers/{balancer}/vpcs", OpBalancer, classList, readBalancers, (*Sim).listBalancerVPCs},
		{"GET", configPath, OpBalancer, classOther, readBalancers, onBalancer((*Sim).getConfig)},
		{"GET", "/account/settings", OpSettings, classOther, readAccount, (*Sim).getSettings},
		{"GET", "/networking/firewalls/settings", OpSettings, classOther, readFirewalls, (*Sim).getFirewallSettings},
		{"GET", "/profile/tokens", OpTokens, classList, readAccount, (*Sim).listTokens},
		{"GET", "/networking/firewalls/{id}", OpFirewall, classOther, readFirewalls, (*Sim).getFirewall},
		{"GET", "/vpcs", OpVPCs, classList, "", (*Sim).listVPCs},
		{"GET", "/account/users/{name}", OpUser, classOther, readAccount, (*Sim).getUser},
	}
}

// Ops lists every operation.
func Ops() []Op {
	return slices.Compact(each.Map(endpoints(), func(e endpoint) Op { return e.op }))
}

func (s *Sim) route() {
	for _, e := range endpoints() {
		for _, version := range []string{" /v4", " /v4beta"} {
			s.mux.HandleFunc(e.method+version+e.path, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, e) })
		}
	}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { notFound().write(w) })
}

// ServeHTTP serves the API under /v4 and /v4beta.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }
