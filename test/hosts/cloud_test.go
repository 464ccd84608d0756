//go:build hosts

package hosts

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// cloud is a Linode simulator whose instances are hosts.
type cloud struct {
	*linodesim.Sim
	cloudOptions
	t   *testing.T
	url string

	mu     sync.Mutex
	hosts  map[int]*host // by instance id
	images map[string]string
}

// cloudOptions are all optional.
type cloudOptions struct {
	balancers    map[int]*balancer // by NodeBalancer id
	editUserData func(string) string
	beforeDelete func(*host)
}

var clouds atomic.Int32

func newCloud(t *testing.T, options cloudOptions) *cloud {
	t.Helper()
	listener, err := net.Listen("tcp", switchIP+":0")
	must(t, err)
	c := &cloud{cloudOptions: options, t: t, url: "http://" + listener.Addr().String(), hosts: map[int]*host{}, images: map[string]string{}}
	// Blank hosts have the addresses below 40, and each cloud has the next ten.
	first := netip.MustParseAddr(fmt.Sprintf("192.0.2.%d", 30+10*clouds.Add(1)))
	c.Sim = linodesim.New(linodesim.Options{Backend: c, FirstAddress: first})
	server := &http.Server{Handler: c.Sim, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() {
		c.Close()
		_ = server.Close()
	})
	return c
}

func (c *cloud) Boot(in linodesim.Instance) {
	if h := c.host(in.ID); h != nil {
		if err := h.powerOn(); err != nil {
			c.t.Error(err)
		}
		return
	}
	h := &host{t: c.t, name: in.Label, ip: in.PublicIPv4, privateIP: in.PrivateIP, userData: in.UserData}
	c.mu.Lock()
	h.image = c.images[in.Image]
	c.mu.Unlock()
	if c.editUserData != nil {
		h.userData = c.editUserData(h.userData)
	}
	if err := h.boot(); err != nil {
		c.t.Error(err)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hosts[in.ID] = h
}

func (c *cloud) Stop(in linodesim.Instance) {
	h := c.host(in.ID)
	if h == nil {
		return
	}
	if in.Status == linodesim.StatusDeleting && c.beforeDelete != nil {
		c.beforeDelete(h)
	}
	h.powerOff()
}

func (c *cloud) SetNodes(port linodesim.BalancerPort, nodes []linodesim.Node) {
	if err := c.balancers[port.ID].setNodes(nodes); err != nil {
		c.t.Error(err)
	}
}

// addImage offers a captured disk as a private image.
func (c *cloud) addImage(id, image string) {
	c.AddImage(id, true)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.images[id] = image
}

func (c *cloud) host(id int) *host {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hosts[id]
}

// awaitHosts waits until exactly n instances exist and have begun to boot.
func (c *cloud) awaitHosts(n int) (hosts []*host) {
	c.t.Helper()
	must(c.t, eventually(func() error {
		hosts = nil
		for _, in := range c.Instances() {
			if h := c.host(in.ID); h != nil {
				hosts = append(hosts, h)
			}
		}
		if len(hosts) != n {
			return fmt.Errorf("%d instances are running, want %d", len(hosts), n)
		}
		return nil
	}))
	return hosts
}

// tokenFile is where the operator put the Linode token. The service's user
// cannot read it there.
const tokenFile = "/root/linode-token"

// prepareServer gives a host the Linode token, and returns the flags with
// which init and join write a config for this simulator.
func (c *cloud) prepareServer(h *host) (flags string) {
	c.t.Helper()
	h.write(tokenFile, linodesim.DefaultToken+"\n")
	return fmt.Sprintf(" --advertise %s --linode-token-file %s --linode-url %s", h.ip, tokenFile, c.url)
}

// installServer is the first step of docs/install.md.
const installServer = "apt-get install -y /packages/" + oldVersion + "/skein{,-controld}_*_$(dpkg --print-architecture).deb"

// firstServer takes the three steps of docs/install.md.
func (c *cloud) firstServer() *host {
	c.t.Helper()
	needPackages(c.t, oldVersion)
	h := blankHost(c.t, "ctl-1")
	h.run(installServer)
	h.run("skein-controld init" + c.prepareServer(h))
	h.run("rm " + tokenFile)
	h.run("systemctl enable --now skein-controld")
	return h
}

// furtherServer joins a new host to the cluster of the first.
func (c *cloud) furtherServer(first *host, name string) *host {
	c.t.Helper()
	h := blankHost(c.t, name)
	h.run(installServer)
	h.write("join-token", first.run("skein cluster token"))
	h.run("skein-controld join --token-file join-token" + c.prepareServer(h))
	h.run("systemctl enable --now skein-controld")
	return h
}
