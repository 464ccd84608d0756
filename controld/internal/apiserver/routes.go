package apiserver

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/admit"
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
	return []route{
		at("GET /healthz", anyone, evenAlone, healthy),
		at("GET /readyz", anyone, evenAlone, s.ready),
		at("GET /metrics", viewer, evenAlone, s.metrics),

		at("GET /version", viewer, anyServer, serverVersion),
		at("GET /api", viewer, anyServer, coreGroup),
		at("GET /apis", viewer, anyServer, groups),
		at("GET /apis/"+v1.Group, viewer, anyServer, group),
		at("GET "+apis, viewer, anyServer, resources),
		at("GET /openapi/v3", viewer, anyServer, openAPIIndex),
		at("GET /openapi/v3"+apis, viewer, anyServer, openAPI),

		at("GET "+objects, viewer, anyServer, s.list),
		at("GET "+object, viewer, anyServer, get),
		at("GET "+object+"/scale", viewer, anyServer, getScale),
		at("GET "+object+"/revisions", viewer, anyServer, revisions),
		at("GET "+ops+"/costs", viewer, onLeader, s.costs),
		at("GET "+ops+"/autoscale", viewer, onLeader, autoscaled),
		at("GET "+ops+"/discovery/prometheus", viewer, anyServer, prometheusTargets),
		at("GET "+ops+"/cluster", viewer, evenAlone, s.clusterStatus),
		at("GET "+ops+"/cluster/strays", viewer, onLeader, s.strays),

		at("GET "+apis+"/machines/{name}/logs", planner, anyServer, s.logs),
		at("GET "+apis+"/machines/{name}/logs/stream", planner, anyServer, s.streamLogs),
		at("GET "+apis+"/configruns/{name}/diff", planner, anyServer, s.diff),
		at("POST "+apis+"/configruns", planner, onLeader, s.startRun),
		at("GET "+ops+"/bundles", planner, anyServer, s.findBundles),
		at("HEAD "+ops+"/bundles/{digest}", planner, anyServer, s.hasBundle),
		at("PUT "+ops+"/bundles/{digest}", planner, anyServer, s.putBundle),
		{"POST " + ops + "/plan", planner, onLeader, s.plan, true},
		{"POST " + ops + "/doctor", planner, evenAlone, s.doctor, true},

		{"POST " + ops + "/apply", operator, onLeader, s.apply, true},
		at("POST "+objects, operator, onLeader, s.create),
		at("PUT "+object, operator, onLeader, s.replace),
		at("PATCH "+object, operator, onLeader, s.patch),
		at("DELETE "+object, operator, onLeader, s.delete),
		at("PUT "+object+"/scale", operator, onLeader, s.scale),
		at("PATCH "+object+"/scale", operator, onLeader, s.scale),
		at("POST "+object+"/{action}", operator, onLeader, s.act),
		at("POST "+object+"/exec", operator, anyServer, s.execOn),
		at("POST "+ops+"/exec", operator, anyServer, s.execSelected),

		at("POST "+ops+"/cluster/{operation}", admin, onLeader, s.operate),
		at("GET "+ops+"/cluster/snapshot", admin, anyServer, s.snapshot),
		at("GET "+ops+"/users", admin, anyServer, listUsers),
		at("POST "+ops+"/users", admin, onLeader, s.addUser),
		at("DELETE "+ops+"/users/{name}", admin, onLeader, revokeUser),

		at("/", viewer, evenAlone, func(*request) error { return errNoRoute }),
	}
}

var errNoRoute = admit.Refuse(http.StatusNotFound, metav1.StatusReasonNotFound, "the server has no such route")
