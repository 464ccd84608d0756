package linode_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

const (
	clusterTag = "skein-abc"
	firewallID = 11
	subnetID   = 22
)

// fixture is a client and the simulator behind it.
type fixture struct {
	*testing.T
	sim       *linodesim.Sim
	client    *linode.Client
	url       string
	tokenFile string
	ports     int
}

func newFixture(t *testing.T, opts linodesim.Options) *fixture {
	return newWrappedFixture(t, opts, func(sim http.Handler) http.Handler { return sim })
}

func newWrappedFixture(t *testing.T, opts linodesim.Options, wrap func(http.Handler) http.Handler) *fixture {
	t.Helper()
	f := &fixture{T: t, sim: linodesim.New(opts), tokenFile: filepath.Join(t.TempDir(), "token")}
	f.sim.AddFirewall(firewallID)
	f.sim.AddSubnet(subnetID, "us-ord")
	server := httptest.NewServer(wrap(f.sim))
	t.Cleanup(server.Close)
	t.Cleanup(f.sim.Close)
	f.url = server.URL
	f.writeToken(linodesim.DefaultToken + "\n")
	f.connect(linode.Options{URL: f.url})
	return f
}

func (f *fixture) connect(opts linode.Options) {
	f.Helper()
	opts.TokenFile = f.tokenFile
	var err error
	if f.client, err = linode.New(opts); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) writeToken(content string) {
	f.Helper()
	if err := os.WriteFile(f.tokenFile, []byte(content), 0o600); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) succeeds(call cloud.Call) cloud.Result {
	f.Helper()
	result := f.client.Do(f.Context(), call)
	if result.Err != nil {
		f.Fatalf("%s failed with %s: %v", call.Op, result.Err.Fault, result.Err)
	}
	return result
}

func (f *fixture) fails(call cloud.Call, want cloud.Fault) cloud.Result {
	f.Helper()
	result := f.client.Do(f.Context(), call)
	if !result.Is(want) {
		f.Fatalf("%s gave %#v, want %s", call.Op, result.Err, want)
	}
	return result
}

// addPort makes a new NodeBalancer in us-ord.
func (f *fixture) addPort(spec linodesim.PortSpec, foreign ...linodesim.Node) cloud.Balancer {
	f.ports++
	port := linodesim.BalancerPort{ID: 30 + f.ports, ConfigID: 40 + f.ports}
	spec.Region = "us-ord"
	f.sim.AddPort(port, spec, foreign...)
	return cloud.Balancer(port)
}

func addNode(b cloud.Balancer, in linodesim.Instance) cloud.Call {
	return cloud.Call{
		Op: cloud.OpAddNode, Balancer: b, InstanceID: in.ID, Node: cloud.Node{Label: "ours", Port: 80},
		Backend: cloud.Backend{Region: in.Region, PrivateIP: in.PrivateIP, IPv6: in.IPv6, SubnetID: in.SubnetID},
	}
}

func create(label string, edits ...func(*cloud.CreateSpec)) cloud.Call {
	spec := &cloud.CreateSpec{Region: "us-ord", Type: "g6-nanode-1", Image: "linode/debian12", Tags: []string{clusterTag}}
	for _, edit := range edits {
		edit(spec)
	}
	return cloud.Call{Op: cloud.OpCreate, Label: label, Create: spec}
}

func underBothAnswers(t *testing.T, test func(*fixture)) {
	for name, switches := range linodesim.BothAnswers() {
		t.Run(name, func(t *testing.T) {
			test(newFixture(t, linodesim.Options{Switches: switches, Lag: time.Nanosecond}))
		})
	}
}
