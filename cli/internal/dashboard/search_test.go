package dashboard

import (
	"testing"

	"github.com/skein-fleet/skein/pkg/client"
)

func TestASearchWantsAddressesNamesAndLabelsWhole(t *testing.T) {
	for _, c := range []struct {
		query, field string
		want         bool
	}{
		{"192.168.128.1", "192.168.128.1", true},
		{"192.168.128.1", "192.168.128.10", false},
		{"92.168.128.1", "192.168.128.1", false},
		{"192.168.128.1", "it cannot reach 192.168.128.1:7441", true},
		{"192.168.128.1", "it reserved 192.168.128.1.", true},
		{"192.168.128.", "192.168.128.10", true},
		{"192.168.128.1:9100", "192.168.128.1", true},
		{"192.168.128.1:9100", "192.168.128.11", false},
		{"[2001:DB8:0::1]:9100", "2001:db8::1/128", true},
		{"2001:db8::1", "2001:db8::1:5", false},
		{"2001:db8::1", "2001:db8::10", false},
		{"web-x7k2p:9100", "machine/web-x7k2p", true},
		{"machine/web-x7k2p", "machine/web-x7k2p", true},
		{"deployment/web", "machinedeployment/web", true},
		{"deployment/web", "machinedeployment/web-2", false},
		{"slot/db-1", "slot/db-10", false},
		{"skein.dev/slot=db-1", "a=b,skein.dev/slot=db-1,c=d", true},
		{"skein.dev/slot=db-1", "skein.dev/slot=db-10", false},
		{"role=", "role=web", true},
		{"WEB nanode", "machine/web-1 g6-nanode-1", true},
		{"web standard", "machine/web-1 g6-nanode-1", false},
		{"a=(\xff[", "a=b", false},
		{" ", "anything", true},
	} {
		if got := parseSearch(c.query).finds(c.field); got != c.want {
			t.Errorf("%q in %q: got %v", c.query, c.field, got)
		}
	}
}

func TestTheServersLookForAnAuditsObject(t *testing.T) {
	for text, object := range map[string]string{"scale deployment/web": "machinedeployment/web", "user/ci scale": "user/ci", "scale": ""} {
		if query, rest := auditQuery(text); query != (client.AuditQuery{Object: object}) || len(rest) != 1 || rest[0].text != "scale" {
			t.Errorf("%q gives %+v and %v", text, query, rest)
		}
	}
}
