// Package layout checks the rules about which package may depend on which.
package layout

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/skein-fleet/skein/"

// list gives each package's direct imports, or all its dependencies, leaving tests out.
func list(t *testing.T, field string) map[string][]string {
	// The cache of test results notices only the files that the test itself looks at.
	_ = filepath.WalkDir("../..", func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".go") {
			_, _ = os.Stat(path)
		} else if slices.Contains([]string{".git", "bin", "dist"}, filepath.Base(path)) {
			return filepath.SkipDir
		}
		return nil
	})
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}

// under reports whether a package is in one of the folders. A folder that ends in $ leaves out those below it.
func under(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") || path+"$" == folder })
}

func TestImportRules(t *testing.T) {
	pure := []string{
		"internal/autoscale", "internal/window", "controld/internal/plan", "controld/internal/model", "controld/internal/agents/orders",
		"controld/internal/api/admit", "controld/internal/api/refuse", "controld/internal/api/redact", "controld/internal/api/preview", "controld/internal/linode/cloud", "controld/internal/store/state", "controld/internal/notify/backlog", "controld/internal/notify/trouble",
	}
	excused := map[string]string{
		"controld/internal/api/refuse": "net/http",                       // Only for status codes.
		"cli/internal/command":         "k8s.io/client-go/util/jsonpath", // It brings in none of the client.
		"cli/internal/dashboard":       "net/http",                       // Only to serve the browser.
	}
	programs := []string{"agent", "cli", "controld"}
	packages := map[string]map[string][]string{"Deps": list(t, "Deps"), "Imports": list(t, "Imports")}
	for _, rule := range []struct {
		name, field       string
		from, except, ban []string
	}{
		{"the sandbox is in no other program", "Deps", append(programs, "internal", "pkg"), nil, []string{"sandbox", "test", "tools"}},
		{"shared code depends on no program", "Deps", []string{"internal", "pkg"}, nil, programs},
		{"the agent stands alone, without Kubernetes", "Deps", []string{"agent"}, nil, []string{"cli", "controld", "k8s.io", "pkg/api/v1", "pkg/client"}},
		{"the server stands alone", "Deps", []string{"controld"}, nil, []string{"agent", "cli"}},
		{"the command knows only the API", "Deps", []string{"cli"}, nil, []string{"agent", "controld", "internal/agentproto", "internal/gossip"}},
		{"the command speaks only through pkg/client", "Imports", []string{"cli"}, nil, []string{"net/http", "crypto/tls"}},
		{"only the adapter imports linodego", "Imports", append(programs, "internal", "pkg", "sandbox"), []string{"controld/internal/linode$"}, []string{"github.com/linode"}},
		{"decisions do no I/O", "Imports", pure, nil, []string{"os", "net/http", "log", "github.com/hashicorp/raft", "controld/internal/linode$"}},
		{"the leader's loop knows neither Raft nor HTTP", "Imports", []string{"controld/internal/leader"}, nil, []string{"os", "net", "github.com/hashicorp", "controld/internal/linode$"}},
		{"no cgo, and no client-go", "Imports", append(programs, "internal", "pkg", "sandbox"), nil, []string{"C", "k8s.io/client-go"}},
	} {
		t.Run(rule.name, func(t *testing.T) {
			checked := 0
			for pkg, imports := range packages[rule.field] {
				if !under(pkg, rule.from...) || under(pkg, rule.except...) {
					continue
				}
				checked++
				for _, imported := range imports {
					if under(imported, rule.ban...) && excused[pkg] != imported {
						t.Errorf("%s depends on %s", pkg, imported)
					}
				}
			}
			if checked == 0 {
				t.Error("the rule covers no package")
			}
		})
	}
}

// layers go from the bottom up. A package may import only from earlier lines.
var layers = []string{
	"linode/cloud store/state",
	"model/reason model/revision",
	"model/lifecycle model/names",
	"agents/orders model/price model/members",
	"plan",
	"plan/runs plan/resource plan/cluster/rewind plan/fleet/roster plan/resource/balancer plan/cluster/dryrun plan/cluster/gossipkey plan/cluster/tidy notify/backlog plan/fleet/analysis",
	"plan/resource/placement plan/machine/discovery",
	"plan/machine/instance",
	"plan/fleet/prepare plan/fleet/gate plan/fleet/health plan/fleet/share plan/fleet/owned plan/cluster/inventory",
	"plan/fleet/blame plan/machine/drain plan/resource/slot",
	"plan/fleet/rollout plan/fleet/autoscale",
	"plan/fleet/turn",
	"plan/fleet/resize plan/fleet/inplace plan/fleet/upkeep",
	"plan/fleet",
	"plan/machine plan/job",
	"api/refuse api/redact",
	"leader api/admit",
	"api/preview api/auth",
	"api",
}

func TestNoImportPointsUp(t *testing.T) {
	const root = "controld/internal/"
	height := map[string]int{}
	for i, layer := range layers {
		for _, name := range strings.Fields(layer) {
			height[root+name] = i + 1
		}
	}
	for pkg, imports := range list(t, "Imports") {
		if height[pkg] == 0 && under(pkg, root+"plan") {
			t.Errorf("%s is in no layer; give it one", pkg)
		}
		for _, imported := range imports {
			if height[pkg] > 0 && height[imported] >= height[pkg] {
				t.Errorf("%s -> %s points up", pkg, imported)
			}
		}
	}
}
