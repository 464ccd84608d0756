package fleet

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// diagnosis runs doctor, and returns the check that its findings include one.
func (c cluster) diagnosis(code int, args ...string) (has func(check string, result v1.FindingResult, words string)) {
	c.t.Helper()
	r := c.Skein(append([]string{"doctor", "-o", "json"}, args...)...)
	c.expect(r, code)
	var checkup v1.Checkup
	c.Must(json.Unmarshal([]byte(r.Stdout), &checkup))
	for _, f := range checkup.Findings {
		c.Must(equal("has a next step: "+f.Message, f.NextStep != "", f.Result != v1.FindingPassed))
	}
	return func(check string, result v1.FindingResult, words string) {
		c.t.Helper()
		if !slices.ContainsFunc(checkup.Findings, func(f v1.Finding) bool {
			return f.Check == check && f.Result == result && strings.Contains(f.Message, words)
		}) {
			c.t.Errorf("no %s finding of %s with %q in %s", result, check, words, r.Stdout)
		}
	}
}

func TestDoctorTellsFailedFromUnknownAndOnlyReads(t *testing.T) {
	c := start(t, harness.Options{Servers: 3})
	c.Linode.AddBalancer(port, "us-ord")
	c.WriteFile("web.yaml", owner{Replicas: 1, Value: "firewallID: 7, " + balanced(port.ID)}.String())
	c.skein("doctor", "0 failed", "0 unknown", "linode_default_but_legacy_config_allowed", "clocks agree", "does not expire")
	c.refused("doctor -f web.yaml", "machinedeployment/web: firewall 7 does not exist", "Next:", "config 6 of NodeBalancer 5 exists")

	c.skein("cluster freeze")
	c.diagnosis(0)("servers", v1.FindingWarning, "frozen")

	c.useToken(linodesim.Credential{Token: "a-narrow-token", Scopes: []string{"linodes:read_write"}})
	c.diagnosis(0)("expiry", v1.FindingUnknown, "account:read_only")
	has := c.diagnosis(1, "-f", "web.yaml")
	has("scopes", v1.FindingFailed, "nodebalancers:read_write")
	has("references", v1.FindingUnknown, "firewall 7")
	has("interfaces", v1.FindingUnknown, "account:read_only")

	c.Linode.Configure(func(o *linodesim.Options) { o.ClockSkew = time.Hour })
	c.diagnosis(1)("clocks", v1.FindingFailed, "behind Linode's")

	end := c.Linode.Inject(linodesim.Fault{Kind: linodesim.Hang})
	c.diagnosis(0, "-f", "web.yaml")("references", v1.FindingUnknown, "NodeBalancer 5")
	end()
	c.Linode.RevokeToken("a-narrow-token")
	c.diagnosis(1)("token", v1.FindingFailed, "Invalid Token")
	c.refused("get deployment/web")
	c.ledger(0, 0)

	c.StopServers(c.Servers()[1:]...)
	has = c.diagnosis(1)
	has("servers", v1.FindingFailed, "no quorum")
	has("clocks", v1.FindingUnknown, "not all the servers")
}

func TestATokenThatExpiresSoonIsWarnedOf(t *testing.T) {
	c := start(t, harness.Options{Linode: linodesim.Options{TokenExpiry: time.Now().AddDate(0, 6, 0)}})
	c.Must(equal("warns", strings.Contains(c.skein("status"), "token"), false))

	c.useToken(linodesim.Credential{Token: "a-short-lived-token", Expiry: time.Now().Add(10 * 24 * time.Hour)})
	c.shows("status", "Linode token", "expires in 10 days")
	c.awaitEvent("TokenExpiring", "expires in 10 days")
	c.expect(c.TryApply(owner{}.String()), 0, "warning:", "expires in 10 days")
	c.diagnosis(0)("expiry", v1.FindingWarning, "expires in 10 days")
	metrics, err := c.Client.Metrics(c.Context())
	c.Must(err)
	c.Must(mentions(string(metrics), "skein_linode_token_expiry_timestamp_seconds"))
}
