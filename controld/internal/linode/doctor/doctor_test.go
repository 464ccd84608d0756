package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func healthy() Evidence {
	e := Evidence{Now: time.Unix(1e9, 0), Quorum: true, State: state.NewStore().Draft(), Wants: []Want{{
		Ref:   v1.Ref{Kind: v1.KindMachineSet, Name: "web"},
		Value: &v1.Linode{Region: "us-ord", LinodeSettings: v1.LinodeSettings{Type: "small", Image: "linode/debian12"}},
	}}}
	e.Survey.Value = &cloud.Survey{}
	e.Survey.Value.Settings.Value.NetworkHelper = true
	e.Catalog.Value = &cloud.Catalog{
		Regions: map[string]cloud.Region{"us-ord": {Capabilities: []string{cloud.CanMetadata}}}, Types: map[string]cloud.Type{"small": {}},
		Images: map[string]cloud.Image{"linode/debian12": {CloudInit: true, Public: true, Vendor: "Debian"}},
	}
	for _, name := range []string{"a", "b"} {
		s := Server{Name: name, Report: Report{Settings: map[string]string{"maxMachines": "10"}, Packages: []boot.Package{{Format: "deb", Arch: "amd64"}}}}
		s.Token.Value.Scopes, s.Endpoints = cloud.Scopes{"*"}, advertises("203.0.113.1")
		e.Servers = append(e.Servers, s)
	}
	return e
}

func advertises(host string) []Endpoint {
	address, _ := netip.ParseAddr(host)
	return []Endpoint{{"advertise", host, address}}
}

func TestEachFaultIsFoundAndNothingElse(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		spoil func(e *Evidence, b *Server)
		want  []string
	}{
		{func(*Evidence, *Server) {}, nil},
		{func(_ *Evidence, b *Server) { b.Settings["maxMachines"] = "20" }, []string{"warning settings [] maxMachines differs"}},
		{func(_ *Evidence, b *Server) { b.AheadAtLeast, b.AheadAtMost = -4*time.Second, 4*time.Second }, nil},
		{func(_ *Evidence, b *Server) { b.AheadAtLeast, b.AheadAtMost = -6*time.Second, -5*time.Second }, []string{"warning clocks [] the clock of a is 5s ahead"}},
		{func(_ *Evidence, b *Server) { b.AheadAtLeast, b.AheadAtMost = time.Hour, time.Hour }, []string{"failed clocks [] the clock of b is 1h"}},
		{func(_ *Evidence, b *Server) { b.Packages[0].Format = "rpm" }, []string{"failed packages [b] there is no agent package for linode/debian12", "warning packages"}},
		{func(_ *Evidence, b *Server) { b.Endpoints = advertises("127.0.0.1") }, []string{"failed advertise [b]"}},
		{func(_ *Evidence, b *Server) { b.Endpoints, b.Simulated = advertises("127.0.0.1"), true }, []string{"warning advertise [b]"}},
		{func(_ *Evidence, b *Server) { b.Endpoints = advertises("ctl.example") }, []string{"unknown advertise [b]"}},
		{func(_ *Evidence, b *Server) { b.Endpoints = advertises("192.168.200.1") }, []string{"failed advertise [b]"}},
		{func(e *Evidence, b *Server) {
			b.Endpoints, e.Wants[0].Value.PrivateIP = advertises("192.168.200.1"), new(true)
		}, []string{"warning advertise [b]"}},
		{func(_ *Evidence, b *Server) { b.Token.Value.Scopes = cloud.Scopes{"linodes:read_only"} }, []string{"failed scopes [b] the token lacks linodes:read_write"}},
		{func(_ *Evidence, b *Server) { b.Token.Value.Scopes = nil }, []string{"unknown scopes [b]"}},
		{func(_ *Evidence, b *Server) { b.Token.Value.Restricted = true }, []string{"failed token [b]"}},
		{func(e *Evidence, b *Server) { b.Token.Value.Expiry.Value = e.Now.Add(15 * day) }, nil},
		{func(e *Evidence, b *Server) { b.Token.Value.Expiry.Value = e.Now.Add(14 * day) }, []string{"warning expiry [b] the token expires in 14 days"}},
		{func(e *Evidence, _ *Server) { e.Survey.Value.Firewalls.Value.Linode = 7 }, []string{"warning firewall [machineset/web]"}},
	} {
		e := healthy()
		c.spoil(&e, &e.Servers[1])
		var got []string
		for _, f := range Diagnose(e).Findings {
			if f.Result != v1.FindingPassed {
				got = append(got, fmt.Sprintf("%s %s %v %s", f.Result, f.Check, f.Subjects, f.Message))
			}
		}
		if !slices.EqualFunc(got, c.want, strings.HasPrefix) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
