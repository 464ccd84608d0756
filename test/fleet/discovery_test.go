package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

func watching(template string) owner {
	return owner{Replicas: 1, Template: `config: {bundle: peers}, discovery: [{fleet: db, path: db.json},
    {fleet: db, path: db.conf, template: '` + template + `', onChange: [sh, -c, "cat db.conf >loaded; echo >>reloads x"]}]`}
}

func (c cluster) members(m *v1.Machine) (list []host.Member) {
	c.t.Helper()
	c.Must(json.Unmarshal([]byte(c.read(m, "db.json")), &list))
	return list
}

func TestDiscoveryKeepsAFileOfAFleetsMembers(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.AddSubnet(5, "us-ord")
	c.WriteFile("peers/apply", "#!/bin/sh\ncd \"$SKEIN_STATE_DIR\" && cp db.json seen-by-first-run\n")
	web := watching(`up:{{range .}}{{if .ready}} {{.slot}}{{end}}{{end}}`)
	c.Apply(document("ConfigBundle", "peers", "{engine: exec, path: ./peers}") + web.String())
	c.says("deployment/web", "FleetAbsent", "no pool, deployment or set named db")
	m := c.machines(web)[0]
	c.Must(equal("ran without its file", c.has(m, "seen-by-first-run") || m.Status.ReadySince != nil, false))

	db := database(2, "")
	db.Value = "vpc: {subnetID: 5}"
	c.settle(db)
	c.settle(web)
	c.eventually(func() error { return mentions(c.read(m, "loaded")+c.read(m, "db.conf"), "db-0", "db-1") })
	c.eventually(func() error {
		in, first := c.instance(c.holder("db-0")), c.holder("db-0")
		return equal(fmt.Sprint("db-0 in ", c.members(m)), true, slices.Contains(c.members(m), host.Member{
			Name: first.Name, Slot: "db-0", Region: "us-ord", Ready: true, Addresses: host.Addresses{Public: in.PublicIPv4, VPC: in.VPCAddress, IPv6: in.IPv6},
		}))
	})

	// A member has left the loaded list by the time that its drain steps start.
	leaving := c.holder("db-1")
	c.skein("standby " + ref(leaving))
	c.awaitPhase(leaving, v1.PhaseStandby)
	c.Must(equal("loaded", c.read(m, "loaded"), "up: db-0"))
	if reloaded, drained := c.written(m.Status.Instance.ID, "loaded"), c.written(leaving.Status.Instance.ID, "drained"); !reloaded.Before(drained) {
		t.Errorf("reloaded at %s, after the drain at %s", reloaded, drained)
	}
	c.Must(equal("still listed", len(c.members(m)), 2))

	c.expect(c.TryApply(watching("{{range .}").String()), 1, "discovery[1].template")
	reloads := c.read(m, "reloads")
	c.apply(watching("{{range .}}{{.hostname}}{{end}}"))
	c.says(ref(m), "DiscoveryFailing", "hostname")
	c.Must(equal("the former file", c.read(m, "db.conf"), "up: db-0"))
	c.settle(web)
	c.Must(equal("reloads for the same content", c.read(m, "reloads"), reloads))

	// A restarted agent with no server keeps the list, and is owed no reload.
	server := c.Leader()
	c.StopServers(server)
	c.AgentOf(m).Kill()
	c.Must(c.AgentOf(m).Start())
	c.Must(equal("without servers", strings.Count(c.read(m, "db.json"), `"name"`), 2))
	c.StartServers(server)
	c.skein("activate " + ref(leaving))
	c.eventually(func() error { return mentions(c.read(m, "loaded"), "db-0", "db-1") })
}
