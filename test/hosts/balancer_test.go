//go:build hosts

package hosts

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// With no retries and no health checks, haproxy hides none of Skein's mistakes.
const haproxyConfig = `
global
  stats socket %s level admin
defaults
  mode http
  retries 0
  timeout connect 10s
  timeout client 30s
  timeout server 30s
listen web
  bind %s
  balance roundrobin
`

// balancer is a haproxy that stands in for one NodeBalancer port.
type balancer struct {
	address, socket string
	added           map[int]bool // by node id
	// changed, if set, is told how many nodes take requests.
	changed func(accepting int)
}

var balancers atomic.Int32

func newBalancer(t *testing.T) *balancer {
	t.Helper()
	n := balancers.Add(1)
	b := &balancer{address: fmt.Sprintf("%s:%d", switchIP, 8000+n), socket: fmt.Sprintf("/run/haproxy-%d.sock", n), added: map[int]bool{}}
	config := filepath.Join(t.TempDir(), "haproxy.cfg")
	must(t, os.WriteFile(config, fmt.Appendf(nil, haproxyConfig, b.socket, b.address), 0o600))
	haproxy := exec.Command("haproxy", "-db", "-f", config)
	must(t, haproxy.Start())
	t.Cleanup(func() {
		_ = haproxy.Process.Kill()
		_ = haproxy.Wait()
	})
	must(t, eventually(func() error { return b.send("show info") }))
	return b
}

func (b *balancer) setNodes(nodes []linodesim.Node) error {
	var commands []string
	states := map[int]string{}
	for id := range b.added {
		states[id] = "maint"
	}
	for _, node := range nodes {
		if !b.added[node.ID] {
			b.added[node.ID] = true
			commands = append(commands, fmt.Sprintf("add server web/n%d %s", node.ID, node.Address))
		}
		states[node.ID] = "drain"
		if node.Mode == "accept" {
			states[node.ID] = "ready"
		}
	}
	if b.changed != nil {
		defer b.changed(len(slices.DeleteFunc(slices.Clone(nodes), func(n linodesim.Node) bool { return n.Mode != "accept" })))
	}
	for id, state := range states {
		commands = append(commands, fmt.Sprintf("set server web/n%d state %s", id, state))
	}
	return b.send(strings.Join(commands, "; "))
}

func (b *balancer) send(commands string) error {
	conn, err := net.Dial("unix", b.socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := fmt.Fprintln(conn, commands); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

// steadyRequests asks for the page every 20 ms, and fails the test if a request
// fails. stop returns how often each page was seen.
func steadyRequests(t *testing.T, fetchPage func() (string, error)) (stop func() map[string]int) {
	pages := map[string]int{}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(20 * time.Millisecond); ; {
			page, err := fetchPage()
			if err != nil {
				t.Errorf("a request through the balancer failed at %s: %v", time.Now().Format(time.TimeOnly), err)
				return
			}
			pages[page]++
			select {
			case <-tick:
			case <-stopping:
				return
			case <-t.Context().Done():
				return
			}
		}
	}()
	t.Cleanup(func() { <-stopped })
	return func() map[string]int {
		close(stopping)
		<-stopped
		return pages
	}
}

// A new connection for each request keeps net/http from retrying any.
var visitor = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (b *balancer) fetchPage() (string, error) { return fetch("http://" + b.address) }

func fetch(url string) (string, error) {
	response, err := visitor.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %s: %s", response.Status, page)
	}
	return strings.TrimSpace(string(page)), err
}
