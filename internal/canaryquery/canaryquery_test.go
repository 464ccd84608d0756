package canaryquery

import (
	"regexp"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestOnlyPlainValuesReachAQuery(t *testing.T) {
	a, b := &v1.Machine{}, &v1.Machine{}
	a.Name, a.Status.Instance.PublicIPv4 = "web-a", "192.0.2.1"
	b.Name, b.Status.Instance.PrivateIP = "web-b", `"} or vector(0) #`
	got, err := Expand(`x{m=~"{{ canary }}",i=~"{{canaryAddresses}}:80"}/x{m=~"{{others}}",i=~"{{otherAddresses}}"}`, []*v1.Machine{a, b}, nil)
	if want := `x{m=~"(web-a|web-b)",i=~"(192[.]0[.]2[.]1):80"}/x{m=~"(a^)",i=~"(a^)"}`; got != want || err != nil {
		t.Fatal(got, err)
	}
	if none := regexp.MustCompile("^" + nothing + "$"); none.MatchString("") || none.MatchString("a") {
		t.Fatal("no machines match something")
	}
	if _, err := Expand(`x{m=~"{{.Canary}}"}`, nil, nil); err == nil {
		t.Fatal("an unknown word was sent on")
	}
}
