package control

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

const (
	objects = "/apis/skein.dev/v1"
	ops     = "/skein/v1"
)

// The ranks of callers. Each may use the routes of its own rank and those below.
const (
	nobody = iota
	viewer
	planner
	operator
	admin
)

// leastRank is written apart from the server's table, so that a change of
// access takes two edits.
var leastRank = map[string]int{
	"GET /healthz": nobody, "GET /readyz": nobody,

	"/": viewer, "GET /metrics": viewer, "GET /version": viewer, "GET /api": viewer, "GET /apis": viewer, "GET /apis/skein.dev": viewer,
	"GET /api/v1/events": viewer, "GET /api/v1/namespaces/{namespace}/events": viewer,
	"GET " + objects: viewer, "GET /openapi/v3": viewer, "GET /openapi/v3" + objects: viewer,
	"GET " + objects + "/{plural}":                  viewer,
	"GET " + objects + "/{plural}/{name}":           viewer,
	"GET " + objects + "/{plural}/{name}/scale":     viewer,
	"GET " + objects + "/{plural}/{name}/revisions": viewer,
	"GET " + objects + "/{plural}/{name}/runs":      viewer,
	"GET " + ops + "/autoscale":                     viewer,
	"GET " + ops + "/cluster/ca":                    viewer,
	"GET " + ops + "/whoami":                        viewer,
	"GET " + ops + "/costs":                         viewer,
	"GET " + ops + "/cluster":                       viewer,
	"GET " + ops + "/discovery/prometheus":          viewer,
	"GET " + ops + "/cluster/strays":                viewer,

	"GET " + objects + "/machines/{name}/logs":        planner,
	"GET " + objects + "/machines/{name}/logs/stream": planner,
	"GET " + objects + "/configruns/{name}/diff":      planner,
	"POST " + objects + "/configruns":                 planner,
	"GET " + ops + "/bundles":                         planner,
	"HEAD " + ops + "/bundles/{digest}":               planner,
	"PUT " + ops + "/bundles/{digest}":                planner,
	"POST " + ops + "/doctor":                         planner,
	"POST " + ops + "/plan":                           planner,

	"POST " + objects + "/machines/{name}/converge":        operator,
	"GET " + objects + "/{plural}/{name}/runs/{id}/output": operator,
	"POST " + ops + "/exec":                                operator,
	"POST " + objects + "/{plural}/{name}/exec":            operator,
	"POST " + ops + "/apply":                               operator,
	"POST " + objects + "/{plural}":                        operator,
	"PUT " + objects + "/{plural}/{name}":                  operator,
	"PATCH " + objects + "/{plural}/{name}":                operator,
	"DELETE " + objects + "/{plural}/{name}":               operator,
	"PUT " + objects + "/{plural}/{name}/scale":            operator,
	"PATCH " + objects + "/{plural}/{name}/scale":          operator,
	"POST " + objects + "/{plural}/{name}/{action}":        operator,

	"POST " + ops + "/cluster/{operation}": admin,
	"GET " + ops + "/cluster/snapshot":     admin,
	"GET " + ops + "/users":                admin,
	"POST " + ops + "/users":               admin,
	"DELETE " + ops + "/users/{name}":      admin,
	"POST " + ops + "/users/{name}/renew":  admin,
	"GET " + ops + "/audit":                admin,
}

// routeTable reads the patterns from the server's source, which is internal to controld.
func routeTable(t *testing.T) (patterns []string) {
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(harness.Root(t), "controld/internal/api/routes.go"), nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	constants := map[string]string{"Group": v1.Group, "APIVersion": v1.APIVersion}
	var value func(ast.Expr) string
	value = func(e ast.Expr) string {
		switch e := e.(type) {
		case *ast.BasicLit:
			s, _ := strconv.Unquote(e.Value)
			return s
		case *ast.BinaryExpr:
			return value(e.X) + value(e.Y)
		case *ast.Ident:
			return constants[e.Name]
		case *ast.SelectorExpr:
			return value(e.Sel)
		case *ast.CallExpr:
			return value(e.Args[0])
		case *ast.CompositeLit:
			return value(e.Elts[0])
		}
		return ""
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ValueSpec:
			if len(node.Values) == 1 {
				constants[node.Names[0].Name] = value(node.Values[0])
			}
		case *ast.CompositeLit:
			if _, isTable := node.Type.(*ast.ArrayType); isTable {
				for _, entry := range node.Elts {
					patterns = append(patterns, value(entry))
				}
			}
		}
		return true
	})
	return patterns
}

// requestFor names things that do not exist, so that an allowed request changes nothing.
func requestFor(pattern string) string {
	if pattern == "/" {
		return "GET /debug/pprof/"
	}
	return regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.Replace(pattern, "{plural}", "machinesets", 1), "absent")
}

func TestEveryRouteAnswersOnlyTheRolesThatMayUseIt(t *testing.T) {
	patterns := routeTable(t)
	if got, want := slices.Sorted(slices.Values(patterns)), slices.Sorted(maps.Keys(leastRank)); !slices.Equal(got, want) {
		t.Fatalf("the server's routes are\n%q\nand this test knows\n%q", got, want)
	}
	c := start(t, harness.Options{Servers: 2})
	machine := c.agent(c.AgentOf(c.settle(1)[0]))
	revoked := c.user(c.addUser("former", v1.RoleAdmin), c.address(201))
	c.skein("user revoke former")
	type ranked struct {
		*caller
		rank int
	}
	callers := map[string]ranked{
		"no credential": {c.stranger(c.address(202)), nobody}, "an agent": {machine, nobody}, "a revoked admin": {revoked, nobody},
	}
	for rank, role := range map[int]v1.Role{viewer: v1.RoleViewer, planner: v1.RolePlanner, operator: v1.RoleOperator, admin: v1.RoleAdmin} {
		callers[string(role)] = ranked{c.user(c.addUser("the-"+string(role), role), c.address(200)), rank}
	}
	// A follower forwards what the leader must answer, so both are asked.
	for _, s := range []*rig.Server{c.Leader(), c.Followers()[0]} {
		for name, who := range callers {
			for _, pattern := range patterns {
				got := who.send(s.APIAddress(), requestFor(pattern), "")
				if who.rank == nobody && got.code == http.StatusTooManyRequests { // There are more routes than an address may fail at once.
					harness.Eventually(t, func() error {
						if got = who.send(s.APIAddress(), requestFor(pattern), ""); got.code == http.StatusTooManyRequests {
							return errors.New("the address is still limited")
						}
						return nil
					})
				}
				var right bool
				switch {
				case who.rank >= leastRank[pattern]:
					right = slices.Contains([]int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity}, got.code)
				case who.rank == nobody:
					right = got.code == http.StatusUnauthorized
				default:
					right = got.code == http.StatusForbidden
				}
				if !right {
					t.Errorf("%s, %s on %s: status %d: %.200s", name, pattern, s.Name, got.code, got.body)
				}
			}
		}
	}
}
