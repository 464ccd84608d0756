// Package rig runs a whole Skein installation on loopback: the Linode
// simulator, real skein-controld processes, and a real skein-agent for each
// simulated instance. It needs Linux.
//
// A rig takes a 127.x.0.0/16 of its own, so several can run at once. Nothing
// that it started outlives it, even if its own process is killed.
package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/skein-fleet/skein/sandbox/internal/loadsim"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// Options configures a Rig. Only Dir must be set.
type Options struct {
	Dir    string // an existing folder for configs, data and logs
	BinDir string // empty: beside this program, or else on PATH

	Servers   int           // 1 if zero
	Heartbeat time.Duration // 1s if zero
	Inventory time.Duration // 2s if zero
	// Config is YAML whose top-level keys are laid over each server's config.
	Config string

	// Linode configures the simulator. With a Backend, the rig starts no agents.
	Linode linodesim.Options
	// Unconfined lets agents run Puppet, Ansible, setup commands and unit steps,
	// and write secrets outside Dir.
	Unconfined bool
	// Hosts, if set, takes servers and agents off loopback.
	Hosts *Hosts
}

// Rig is a running installation. It is safe for concurrent use.
type Rig struct {
	Dir         string
	AdminConfig string // the value for SKEIN_CONFIG
	TokenFile   string // the Linode token that the servers read
	Linode      *linodesim.Sim
	LinodeURL   string
	// Load is the answer to every Prometheus query at LoadURL. It starts at zero. Set
	// takes a number, "empty" for a result without series, or "down" for a 503.
	Load    interface{ Set(load string) error }
	LoadURL string

	opts      Options
	programs  map[string]string
	network   *network
	processes *supervisor
	api       *http.Server
	load      loadsim.Load

	mu      sync.Mutex
	servers []*Server
	agents  map[int]*Agent
	boots   func(linodesim.Instance) bool
}

// Start returns once every server is a healthy voter. ctx bounds only the
// start; Close ends the rig.
func Start(ctx context.Context, opts Options) (*Rig, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("the sandbox needs Linux, where every 127.x address is on loopback")
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	r := &Rig{
		Dir:         dir,
		AdminConfig: filepath.Join(dir, "admin.yaml"),
		TokenFile:   filepath.Join(dir, "linode-token"),
		opts:        opts,
		agents:      map[int]*Agent{},
	}
	if err := r.start(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rig) start(ctx context.Context) (err error) {
	if r.programs, err = findPrograms(r.opts.BinDir); err != nil {
		return err
	}
	if r.network, err = reserveNetwork(r.opts.Hosts); err != nil {
		return err
	}
	if r.processes, err = newSupervisor(); err != nil {
		return err
	}
	if err := r.startLinode(); err != nil {
		return err
	}
	for range cmp.Or(r.opts.Servers, 1) {
		if _, err := r.AddServer(ctx); err != nil {
			return err
		}
	}
	return r.WaitHealthy(ctx)
}

func (r *Rig) startLinode() error {
	opts := r.opts.Linode
	// Whoever can create an instance can run commands as this user, so the token
	// must not be guessable by others on the computer.
	opts.Token = cmp.Or(opts.Token, rand.Text())
	opts.FirstAddress = cmp.Or(opts.FirstAddress, r.network.firstInstance())
	if opts.Backend == nil {
		opts.Backend = agentBackend{r}
		if err := r.writePackages(); err != nil {
			return err
		}
	}
	if err := os.WriteFile(r.TokenFile, []byte(opts.Token+"\n"), 0o600); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", r.network.simulator()+":0")
	if err != nil {
		return fmt.Errorf("start the Linode simulator: %w", err)
	}
	r.Linode, r.LinodeURL = linodesim.New(opts), "http://"+listener.Addr().String()
	r.Load, r.LoadURL = &r.load, r.LinodeURL+loadPath
	r.api = &http.Server{Handler: http.HandlerFunc(r.serveStandIns), ReadHeaderTimeout: time.Minute}
	go func() { _ = r.api.Serve(listener) }()
	return nil
}

const loadPath = "/prometheus"

func (r *Rig) serveStandIns(w http.ResponseWriter, req *http.Request) {
	if strings.HasPrefix(req.URL.Path, loadPath+"/") {
		http.StripPrefix(loadPath, &r.load).ServeHTTP(w, req)
	} else {
		r.Linode.ServeHTTP(w, req)
	}
}

// Close kills every process of the rig and waits for them. It leaves Dir.
func (r *Rig) Close() {
	if r.processes != nil {
		r.processes.close()
	}
	if r.api != nil {
		r.Linode.Close()
		_ = r.api.Close()
	}
	if r.network != nil {
		r.network.release()
	}
}

// Poll calls check until it returns nil or ctx ends, and then returns check's
// last error.
func Poll(ctx context.Context, check func() error) error {
	var last error
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // a check that was cut short explains nothing
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(wait):
		}
	}
}
