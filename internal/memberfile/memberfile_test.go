package memberfile

import (
	"strings"
	"testing"

	"github.com/skein-fleet/skein/pkg/api/host"
)

func TestRender(t *testing.T) {
	members := []host.Member{{Name: "db-x", Slot: "db-0", Region: "us-ord", Ready: true, Addresses: host.Addresses{Public: "a", Private: "b", VPC: "c", IPv6: "d"}}}
	const all = "db-x db-0 us-ord true abcd"
	for text, want := range map[string]string{
		"{{range .}}{{.name}} {{.slot}} {{.region}} {{.ready}} {{with .addresses}}{{.public}}{{.private}}{{.vpc}}{{.ipv6}}{{end}}{{end}}": all,
		"{{range .}}{{.Name}} {{.Slot}} {{.Region}} {{.Ready}} {{with .Addresses}}{{.Public}}{{.Private}}{{.VPC}}{{.IPv6}}{{end}}{{end}}": all,
		"{{range .}}{{.addresses.inner}}{{end}}":                   `no entry for key "inner"`,
		"{{range 100000}}" + strings.Repeat("x", 1000) + "{{end}}": "larger than 16 MiB",
	} {
		got, err := Render(t.Context(), text, members)
		if err == nil && string(got.Data) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %.60q and %v, want %q", text, got.Data, err, want)
		}
	}
	if got, _ := Render(t.Context(), "", nil); string(got.Data) != "[]\n" {
		t.Errorf("no members give %q", got)
	}
}
