package control

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/testregistry"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

// shop has no machines, so that nothing runs podman.
func shop(image, pullPassword string) string {
	return fmt.Sprintf(`
apiVersion: skein.dev/v1
kind: Secret
metadata: {name: pull}
stringData: {username: ci, password: %s}
---
apiVersion: skein.dev/v1
kind: MachineDeployment
metadata: {name: shop}
spec:
  replicas: 0
  template:
    spec:
      providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}
      app: {image: "%s", pullSecret: pull}
`, pullPassword, image)
}

func TestAnImageIsPinnedAtApplyAndAPlannerChoosesNoRegistry(t *testing.T) {
	c := start(t, harness.Options{})
	ours, theirs := testregistry.Start(t, httptest.NewServer), testregistry.Start(t, httptest.NewServer)
	ours.Password.Store(new(password))
	first, image := ours.Push("shop:1", runtime.GOARCH), ours.Host+"/shop:1"
	c.expect(c.TryApply(shop(ours.Host+"/shop:2", password)), 1, "spec.template.spec.app.image", "does not exist")
	ours.Pulls.Store(0)
	c.WriteFile("shop.yaml", shop(image, password))
	c.skein("apply -f shop.yaml")
	c.Must(equal("pulls for one apply", ours.Pulls.Load(), 1))
	c.skein("get machinesets -o yaml", first)

	second := ours.Push("shop:1", runtime.GOARCH)
	c.Must(mentions(c.Skein("plan", "-f", "shop.yaml").Stdout, "app digest", first[:19], second[:19]))

	planner := c.addUser("pr", v1.RolePlanner)
	plan := func(manifest string) string {
		r := c.as(planner, "plan -f "+c.WriteFile("pr.yaml", manifest))
		return r.Stdout + r.Stderr
	}
	c.Must(mentions(plan(shop(image, "a-guess")), second[:19]))
	elsewhere := shop(theirs.Host+"/shop:1", password)
	c.Must(mentions(plan(elsewhere), "a planner may send secret/pull only to"))
	c.Must(mentions(plan(strings.Replace(elsewhere, ", pullSecret: pull", "", 1)), "only a registry that a fleet already uses"))
	c.expect(c.as(planner, "doctor -f pr.yaml"), 0, "was not looked up")
	c.Must(equal("requests to a planner's registry", theirs.Requests.Load(), 0))

	ours.Status.Store(http.StatusServiceUnavailable)
	c.skein("apply -f shop.yaml", "unchanged", "keeps the digest "+first)
	patch := objects + "/machinedeployments/shop"
	const newTag = `{"spec": {"template": {"spec": {"app": {"image": "%s/shop:2"}}}}}`
	c.Must(c.admin().send(c.Servers()[0].APIAddress(), "PATCH "+patch, fmt.Sprintf(newTag, ours.Host)).is(422, "cannot be asked"))
	ours.Status.Store(0)
	third := ours.Push("shop:2", runtime.GOARCH)
	c.Must(c.admin().send(c.Servers()[0].APIAddress(), "PATCH "+patch, fmt.Sprintf(newTag, ours.Host)).is(200))
	c.shows("get machinesets -o yaml", third)
}

func TestAnImageThatCannotBePulledIsTroubleBeforeAMachineNeedsIt(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 50 * time.Millisecond})
	r := testregistry.Start(t, httptest.NewServer)
	r.Password.Store(new(password))
	digest, image := r.Push("shop:1", runtime.GOARCH), r.Host+"/shop:1"
	c.Apply(shop(image, password))

	r.Password.Store(new("rotated"))
	c.shows("describe machinedeployment shop", "ImageDenied", "with secret/pull")
	r.Delete("shop@" + digest)
	c.Apply(strings.Split(shop(image, "rotated"), "---")[0])
	c.shows("status", "no longer has "+image)
	c.shows("events", "ImageGone")

	// An outage neither ends the trouble nor changes it.
	r.Status.Store(http.StatusServiceUnavailable)
	asked := r.Requests.Load()
	c.eventually(func() error { return equal("it asked again", r.Requests.Load() > asked+1, true) })
	c.skein("describe machinedeployment shop", "no longer has")
	c.Must(equal("pulls", r.Pulls.Load(), 1))

	r.Status.Store(0)
	r.Push("shop:1", runtime.GOARCH)
	c.Apply(shop(image, "rotated"), "--wait")
	c.Must(equal("the trouble stands", strings.Contains(c.Skein("status").Stdout, "no longer has"), false))
	c.Must(equal("a log has the password", strings.Contains(c.logs(), password), false))
}
