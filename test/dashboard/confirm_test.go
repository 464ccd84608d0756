package dashboard

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

var hiddenFields = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)

// form returns what a confirmation page would post.
func form(page string) url.Values {
	values := url.Values{}
	for _, field := range hiddenFields.FindAllStringSubmatch(page, -1) {
		values.Set(field[1], html.UnescapeString(field[2]))
	}
	return values
}

func TestAConfirmationHoldsOnlyForTheEffectThatWasShown(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Apply(deployment("web", 2, "", ""), "--wait")
	u := startUI(t, c.AdminConfig)
	const scale = "/deployment/web/do/scale"
	page := u.shows(scale+"?n=1", "deletes 1 machine")
	for line := range strings.Lines(c.MustSkein("scale", "deployment/web", "--replicas", "1", "--dry-run")) {
		if strings.HasPrefix(line, "This ") || strings.HasPrefix(line, "Cost") {
			u.shows(scale+"?n=1", strings.TrimSpace(line))
		}
	}
	machines := c.Machines("")
	named, other := machines[0].Name, machines[1].Name
	if !strings.Contains(page, named) {
		named, other = other, named
	}

	for _, lacking := range []string{"once", "effect"} {
		values := form(u.shows(scale + "?n=1"))
		values.Del(lacking)
		if status, _ := u.send(scale, values); status != http.StatusBadRequest {
			t.Errorf("a form without %s got %d", lacking, status)
		}
	}
	c.MustSkein("protect", "machine/"+named)
	status, again := u.send(scale, form(page))
	if status != http.StatusConflict || !strings.Contains(again, "nothing was done") || !strings.Contains(again, other) {
		t.Fatalf("a scale whose machine was protected meanwhile got %d:\n%s", status, again)
	}
	c.Must(c.LedgerIs(2, 0)())
	if refused := u.shows("/deployment/web/do/delete", "cannot be done", named); strings.Contains(refused, `id="confirm"`) {
		t.Errorf("a refused action can be confirmed:\n%s", refused)
	}

	for range 2 {
		if status, page := u.send(scale, form(again)); status != http.StatusOK || !strings.Contains(page, "scaled to 1") {
			t.Fatalf("the confirmation got %d:\n%s", status, page)
		}
	}
	harness.Eventually(t, c.LedgerIs(2, 1))
	u.shows("/audit?q=spec.replicas", "Audit 1")
}
