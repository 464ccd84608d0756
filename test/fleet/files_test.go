package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
	"github.com/skein-fleet/skein/test/internal/fixture"
)

func TestAnEmptyListInARegionMeansNone(t *testing.T) {
	c := start(t, harness.Options{})
	const general = "tags: [shop], authorizedKeys: [ssh-ed25519 AAAA ann]"
	web := owner{Kind: pool, Replicas: 2, Spec: "failureDomains: [us-ord, us-iad]", Value: general + ", regions: {us-iad: {tags: [], authorizedKeys: []}}"}
	tagged := func(in linodesim.Instance) string {
		return fmt.Sprint(in.Region, " ", slices.Contains(in.Tags, "shop"))
	}
	c.settle(web)
	c.Must(c.holds(tagged, counts{"us-ord true": 1, "us-iad false": 1})())
	keyed := func(in linodesim.Instance) string { return fmt.Sprint(in.Region, " ", len(in.AuthorizedKeys)) }
	c.Must(c.holds(keyed, counts{"us-ord 1": 1, "us-iad 0": 1})())
	c.expect(c.Apply(web.String()), 0, "unchanged")

	// The same through a class, to which only the empty list is then added.
	small := func(region string) string {
		return document("MachineClass", "small", "{providerSpec: {value: {type: g6-nanode-1, image: "+oldImage+", "+general+", regions: {us-iad: {"+region+"}}}}}")
	}
	web.Class = "small"
	c.Apply(small("") + web.String())
	c.eventually(c.holds(tagged, counts{"us-ord true": 1, "us-iad true": 1}))
	c.skein("plan -f "+c.WriteFile("class.yaml", small("tags: []")), "regions.us-iad.tags", "[]")
	c.Apply(small("tags: []"))
	c.eventually(c.holds(tagged, counts{"us-ord true": 1, "us-iad false": 1}))
	c.ledger(2, 0)

	notifier := func(spec string) string {
		return document("Notifier", "ops", "{url: {secret: {name: a, key: b}}, "+spec+"}")
	}
	for manifest, cause := range map[string]string{
		small("tags: null"): "write [] for none",
		owner{Value: "firewallID: 7, regions: {us-iad: {firewallID: 0}}"}.String(): "the general firewallID would apply",
		owner{Value: "userData: a, regions: {us-iad: {userData: ''}}"}.String():    "the general userData would apply",
		edit(owner{}, "failureThreshold: 1", "failureThreshold: 0"):                "failureThreshold: must be at least 1",
		owner{Template: "config: {bundle: a, maxParallel: 0}"}.String():            "maxParallel: must be at least 1",
		notifier("events: []"): "nothing would be sent",
		notifier("fleets: []"): "matches no fleet",
	} {
		c.expect(c.TryApply(manifest), 1, cause)
	}
}

func TestABundleHoldsAUnitWithAnEscapedName(t *testing.T) {
	c := start(t, harness.Options{})
	site := c.site("one")
	const unit = `srv-my\x2ddata.mount`
	c.WriteFile("site/"+unit, "[Mount]")
	c.Must(os.Symlink(unit, filepath.Join(c.WorkDir, "site", "wanted")))
	c.WriteFile("site/apply", "#!/bin/sh\ncat '"+unit+"' wanted >\"$SKEIN_STATE_DIR/shipped\"\n")
	c.Apply(site)
	c.Must(equal("shipped", c.read(c.settle(configured(1, "", ""))[0], "shipped"), "[Mount][Mount]"))
}

func TestNoOutputCanSteerATerminal(t *testing.T) {
	c := start(t, harness.Options{})
	const escaped, note = `a\u001b[2J\u007f\u0085\u009b\u202e\rb`, "a\x1b[2J\x7f\u0085\u009b\u202e\rb"
	c.Apply(edit(owner{}, "{name: web}", `{name: web, annotations: {note: "`+escaped+`", lines: "a\n\u202eb\n"}}`))
	for _, line := range []string{"get deployment/web -o json", "get deployments -o yaml", "get deployment/web -o jsonpath=.metadata", "get deployment/web -o jsonpath=.metadata.annotations.note", "describe deployment/web"} {
		c.Must(equal(line+" steers", strings.ContainsFunc(c.skein(line), text.Steers), false))
	}
	var fromJSON, fromYAML v1.MachineDeployment
	c.Must(json.Unmarshal([]byte(c.skein("get deployment/web -o json")), &fromJSON))
	c.Must(yaml.Unmarshal([]byte(c.skein("get deployment/web -o yaml")), &fromYAML))
	c.Must(equal("the notes", fromJSON.Annotations["note"]+fromYAML.Annotations["note"]+fromYAML.Annotations["lines"], note+note+"a\n\u202eb\n"))
	c.expect(c.Run(harness.Invocation{Args: []string{"edit", "deployment/web"}, Env: []string{"SKEIN_EDITOR=true"}}), 0, "unchanged")
}

func TestManifestsAndSecretsWorkHoweverTheyWereSaved(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	var posts atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hook" {
			posts.Add(1)
		}
	}))
	t.Cleanup(server.Close)

	c.Apply(class(oldImage))
	for way, manifest := range fixture.Saved(class(oldImage)) {
		t.Log(way)
		c.skein("apply -f "+c.WriteFile("class.yaml", manifest), "unchanged")
		c.skein("create secret hook --overwrite --from-file url=" + c.WriteFile("url", fixture.Saved(server.URL + "/hook\n")[way]) +
			" --from-file key=" + c.WriteFile("key", fixture.Saved("whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n")[way]))
		c.Apply(document("Notifier", "ops", "{url: {secret: {name: hook, key: url}}, signingKey: {secret: {name: hook, key: key}}}"))
		before := posts.Load()
		c.skein("notifier test ops")
		c.eventually(func() error { return atMost("posts to come", int(before+1-posts.Load()), 0) })
	}
	c.WriteFile("url", server.URL+"/hook # for ops\n")
	c.skein("create secret remarked --from-file url")
	c.expect(c.TryApply(document("Notifier", "other", "{url: {secret: {name: remarked, key: url}}}")), 1, "has several words")
}

func TestAChecksHeaderIsSentWithoutWhatWindowsSavedAroundIt(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	web := owner{Replicas: 1}
	var sent atomic.Value
	port := c.serve(c.instance(c.settle(web)[0]).PublicIPv4, (*httptest.Server).Start, func(_ http.ResponseWriter, r *http.Request) { sent.Store(r.Header.Get("X-Pin")) })
	c.skein("create secret app --from-file " + c.WriteFile("pin", fixture.Saved("open sesame\n")["Notepad"]))
	c.Apply(edit(web, readiness, fmt.Sprintf("readiness: [{name: page, period: 300ms, http: {port: %d, headersFrom: {X-Pin: {secret: {name: app, key: pin}}}}}]", port)), "--wait")
	c.Must(equal("the header", sent.Load(), any("open sesame")))
}

func TestAnIgnoreFileKeepsTheSameFilesBackHoweverItWasSaved(t *testing.T) {
	c := start(t, harness.Options{})
	site := c.site("one")
	c.Apply(site)
	c.WriteFile("site/clé.pem", "private")
	c.WriteFile("site/keys/a", "private")
	const rules = "keys/\nclé.pem\n"
	ways := fixture.Saved(rules)
	ways["a spreadsheet on a Mac"], ways["a Latin-1 remark"] = strings.ReplaceAll(rules, "\n", "\r"), "# cl\xe9s\n"+rules
	for way, saved := range ways {
		t.Log(way)
		c.WriteFile("site/.skeinignore", saved)
		c.expect(c.Apply(site), 0, "unchanged")
	}
	for _, unclear := range []string{"keys/\ncl\xe9.pem\n", "#\x00\n\x00k\x00e\x00y\x00s\x00"} {
		c.WriteFile("site/.skeinignore", unclear)
		c.expect(c.TryApply(site), 1, ".skeinignore:", "save the file as UTF-8")
	}
}
