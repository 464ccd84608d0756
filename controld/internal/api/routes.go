package api

import (
	"strings"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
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
	// level is the cluster's level from which the route is served.
	level  int
	handle func(*request) error
	large  bool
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
	at := func(pattern string, role v1.Role, where place, level int, handle func(*request) error) route {
		return route{pattern: pattern, role: role, place: where, level: level, handle: handle}
	}
	// open is at, for a route that scoped users may call too.
	open := func(pattern string, role v1.Role, where place, level int, handle func(*request) error) route {
		return route{pattern: pattern, role: role, place: where, level: level, handle: handle, scoped: true}
	}
	large := func(rt route) route {
		rt.large = true
		return rt
	}
	return []route{
		at("GET /healthz", anyone, evenAlone, 1, healthy),
		at("GET /readyz", anyone, evenAlone, 1, s.ready),
		open("GET /metrics", viewer, evenAlone, 1, s.metrics),

		open("GET /version", viewer, anyServer, 1, serverVersion),
		open("GET /api", viewer, anyServer, 1, coreGroup),
		open("GET /api/v1/events", viewer, anyServer, 1, s.coreEvents),
		open("GET /api/v1/namespaces/{namespace}/events", viewer, anyServer, 1, s.coreEvents),
		open("GET /apis", viewer, anyServer, 1, groups),
		open("GET /apis/"+v1.Group, viewer, anyServer, 1, group),
		open("GET "+apis, viewer, anyServer, 1, resources),
		open("GET /openapi/v3", viewer, anyServer, 1, openAPIIndex),
		open("GET /openapi/v3"+apis, viewer, anyServer, 1, openAPI),

		open("GET "+objects, viewer, anyServer, 1, s.list),
		open("GET "+object, viewer, anyServer, 1, get),
		open("GET "+object+"/scale", viewer, anyServer, 1, getScale),
		open("GET "+object+"/revisions", viewer, anyServer, 1, revisions),
		open("GET "+object+"/runs", viewer, anyServer, 3, listRuns),
		open("GET "+ops+"/costs", viewer, onLeader, 1, s.costs),
		open("GET "+ops+"/autoscale", viewer, onLeader, 1, autoscaled),
		open("GET "+ops+"/discovery/prometheus", viewer, anyServer, 1, prometheusTargets),
		open("GET "+ops+"/cluster", viewer, evenAlone, 1, s.clusterStatus),
		open("GET "+ops+"/cluster/strays", viewer, onLeader, 1, s.strays),
		open("GET "+ops+"/cluster/ca", viewer, anyServer, 1, authority),
		open("GET "+ops+"/whoami", viewer, anyServer, 1, whoAmI),

		open("GET "+apis+"/machines/{name}/logs", planner, anyServer, 1, s.logs),
		open("GET "+apis+"/machines/{name}/logs/stream", planner, anyServer, 2, s.streamLogs),
		open("GET "+apis+"/configruns/{name}/diff", planner, anyServer, 1, s.diff),
		open("POST "+apis+"/configruns", planner, onLeader, 1, s.startRun),
		open("GET "+ops+"/bundles", planner, anyServer, 1, s.findBundles),
		open("HEAD "+ops+"/bundles/{digest}", planner, anyServer, 1, s.hasBundle),
		open("PUT "+ops+"/bundles/{digest}", planner, anyServer, 1, s.putBundle),
		large(open("POST "+ops+"/plan", planner, onLeader, 1, withApply(s.plan))),
		large(open("POST "+ops+"/doctor", planner, evenAlone, 1, withApply(s.doctor))),

		large(open("POST "+ops+"/apply", operator, onLeader, 1, withApply(s.apply))),
		open("POST "+objects, operator, onLeader, 1, s.create),
		open("PUT "+object, operator, onLeader, 1, s.replace),
		open("PATCH "+object, operator, onLeader, 1, s.patch),
		open("DELETE "+object, operator, onLeader, 1, s.delete),
		open("PUT "+object+"/scale", operator, onLeader, 1, s.scale),
		open("PATCH "+object+"/scale", operator, onLeader, 1, s.scale),
		open("POST "+object+"/{action}", operator, onLeader, 1, s.act),
		open("POST "+apis+"/machines/{name}/converge", operator, onLeader, 3, s.convergeMachine),
		open("GET "+object+"/runs/{id}/output", operator, anyServer, 3, s.runOutput),
		open("POST "+object+"/exec", operator, anyServer, 2, s.execOn),
		open("POST "+ops+"/exec", operator, anyServer, 2, s.execSelected),

		at("POST "+ops+"/cluster/{operation}", admin, onLeader, 1, s.operate),
		at("GET "+ops+"/cluster/snapshot", admin, anyServer, 1, s.snapshot),
		at("GET "+ops+"/users", admin, anyServer, 1, listUsers),
		at("POST "+ops+"/users", admin, onLeader, 1, s.addUser),
		at("DELETE "+ops+"/users/{name}", admin, onLeader, 1, s.revokeUser),
		at("POST "+ops+"/users/{name}/renew", admin, onLeader, 2, s.renewUser),
		at("GET "+ops+"/audit", admin, anyServer, 1, listAudit),

		open("/", viewer, evenAlone, 1, noRoute),
	}
}

func noRoute(r *request) error {
	if strings.HasPrefix(r.URL.Path, "/api/") || strings.Contains(r.URL.Path, ".k8s.io/") {
		return errNotKubernetes
	}
	return errNoRoute
}

var errNoRoute = refuse.NotFound("the server has no such route")
