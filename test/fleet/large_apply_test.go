package fleet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

func TestEverySelectorHasTheSameLimit(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(owner{Replicas: 1})
	var requirements []string
	for i := range 101 {
		requirements = append(requirements, fmt.Sprint("!absent", i))
	}
	long, manifest := strings.Join(requirements, ","), c.WriteFile("class.yaml", strings.Replace(class(oldImage), "name: small", "name: small, labels: {app: shop}", 1))
	c.refused("get machines -l "+long, "at most 100 requirements")
	c.refused("exec -l "+long+" -- true", "at most 100 requirements")
	c.refused("apply -f "+manifest+" --prune -l app=shop,"+long, "at most 100 requirements")
	c.skein("exec -l " + strings.Join(requirements[1:], ",") + " -- true")
}

func TestALargeApplyIsWholeOnEveryServerAndInTheAuditTrail(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	const count = 1500
	secrets := func(n int, value string) (manifest string) {
		for i := range n {
			manifest += fmt.Sprintf("---\n{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: s%d, labels: {app: shop}}, stringData: {key: %s}}\n", i, value)
		}
		return manifest
	}
	c.Apply(secrets(count, "one"))
	c.Apply(secrets(count-1, "two"), "--prune", "-l", "app=shop", "--max-deletes", "0")
	c.awaitEvent("Audit", "the same request by admin changed 1300 more objects")
	c.Must(atMost("Events", len(c.Events()), 420))
	leaderLog := filepath.Join(c.Dir, "servers", c.KillLeader().Name, "controld.log")
	c.Leader()
	c.Must(equal("Secrets", strings.Count(c.skein("get secrets -o name"), "\n"), count-1))
	c.skein("audit --for secret/s1400", "created secret/s1400", "configured secret/s1400")
	c.skein("audit --for secret/s1499", "pruned secret/s1499")
	log, err := os.ReadFile(leaderLog)
	c.Must(errors.Join(err, mentions(string(log), "admin configured secret/s1400")))
}
