package api

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// place says where a route runs.
type place int

const (
	anyServer place = iota // once that server is known to be up to date
	evenAlone              // on any server, with or without a quorum
	onLeader
)

// anyone marks a route that needs no credential.
const anyone v1.Role = "anyone"

type route struct {
	pattern string
	role    v1.Role
	place   place
	handle  func(*request) error
	large   bool
	// scoped lets scoped users in. See scope.go before setting it.
	scoped bool
}

const (
	apis    = "/apis/" + v1.APIVersion
	objects = apis + "/{plural}"
	object  = objects + "/{name}"
	ops     = "/skein/v1"
)

// routes is the whole API, and the only place that grants access to any of it.
func (s *Server) routes() []route {
	const viewer, planner, operator, admin = v1.RoleViewer, v1.RolePlanner, v1.RoleOperator, v1.RoleAdmin
	at := func(pattern string, role v1.Role, where place, handle func(*request) error) route {
		return route{pattern: pattern, role: role, place: where, handle: handle}
	}
	// open is at, for a route that scoped users may call too.
	open := func(pattern string, role v1.Role, where place, handle func(*request) error) route {
		return route{pattern: pattern, role: role, place: where, handle: handle, scoped: true}
	}
	large := func(rt route) route {
		rt.large = true
		return rt
	}
	return []route{
		at("GET /healthz", anyone, evenAlone, healthy),
		at("GET /readyz", anyone, evenAlone, s.ready),
		open("GET /metrics", viewer, evenAlone, s.metrics),

		open("GET /version", viewer, anyServer, serverVersion),
		open("GET /api", viewer, anyServer, coreGroup),
		open("GET /apis", viewer, anyServer, groups),
		open("GET /apis/"+v1.Group, viewer, anyServer, group),
		open("GET "+apis, viewer, anyServer, resources),
		open("GET /openapi/v3", viewer, anyServer, openAPIIndex),
		open("GET /openapi/v3"+apis, viewer, anyServer, openAPI),

		open("GET "+objects, viewer, anyServer, s.list),
		open("GET "+object, viewer, anyServer, get),
		open("GET "+object+"/scale", viewer, anyServer, getScale),
		open("GET "+object+"/revisions", viewer, anyServer, revisions),
		open("GET "+ops+"/costs", viewer, onLeader, s.costs),
		open("GET "+ops+"/autoscale", viewer, onLeader, autoscaled),
		open("GET "+ops+"/discovery/prometheus", viewer, anyServer, prometheusTargets),
		open("GET "+ops+"/cluster", viewer, evenAlone, s.clusterStatus),
		open("GET "+ops+"/cluster/strays", viewer, onLeader, s.strays),
		open("GET "+ops+"/cluster/ca", viewer, anyServer, authority),
		open("GET "+ops+"/whoami", viewer, anyServer, whoAmI),

		open("GET "+apis+"/machines/{name}/logs", planner, anyServer, s.logs),
		open("GET "+apis+"/machines/{name}/logs/stream", planner, anyServer, s.streamLogs),
		open("GET "+apis+"/configruns/{name}/diff", planner, anyServer, s.diff),
		open("POST "+apis+"/configruns", planner, onLeader, s.startRun),
		open("GET "+ops+"/bundles", planner, anyServer, s.findBundles),
		open("HEAD "+ops+"/bundles/{digest}", planner, anyServer, s.hasBundle),
		open("PUT "+ops+"/bundles/{digest}", planner, anyServer, s.putBundle),
		large(open("POST "+ops+"/plan", planner, onLeader, s.plan)),
		large(open("POST "+ops+"/doctor", planner, evenAlone, s.doctor)),

		large(open("POST "+ops+"/apply", operator, onLeader, s.apply)),
		open("POST "+objects, operator, onLeader, s.create),
		open("PUT "+object, operator, onLeader, s.replace),
		open("PATCH "+object, operator, onLeader, s.patch),
		open("DELETE "+object, operator, onLeader, s.delete),
		open("PUT "+object+"/scale", operator, onLeader, s.scale),
		open("PATCH "+object+"/scale", operator, onLeader, s.scale),
		open("POST "+object+"/{action}", operator, onLeader, s.act),
		open("POST "+object+"/exec", operator, anyServer, s.execOn),
		open("POST "+ops+"/exec", operator, anyServer, s.execSelected),

		at("POST "+ops+"/cluster/{operation}", admin, onLeader, s.operate),
		at("GET "+ops+"/cluster/snapshot", admin, anyServer, s.snapshot),
		at("GET "+ops+"/users", admin, anyServer, listUsers),
		at("POST "+ops+"/users", admin, onLeader, s.addUser),
		at("DELETE "+ops+"/users/{name}", admin, onLeader, revokeUser),
		at("POST "+ops+"/users/{name}/renew", admin, onLeader, s.renewUser),
		at("GET "+ops+"/audit", admin, anyServer, listAudit),

		open("/", viewer, evenAlone, func(*request) error { return errNoRoute }),
	}
}

var errNoRoute = admit.Refuse(http.StatusNotFound, metav1.StatusReasonNotFound, "the server has no such route")
