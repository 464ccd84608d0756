// Package config owns the server's config file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	k8s "k8s.io/apimachinery/pkg/util/validation"

	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// DefaultPath is where packages expect the file.
const DefaultPath = "/etc/skein/controld.yaml"

// Config is the config file with its defaults filled in.
type Config struct {
	Name           string      `json:"name"`
	DataDir        string      `json:"dataDir"`
	Bind           string      `json:"bind"`
	Advertise      string      `json:"advertise"`
	Ports          state.Ports `json:"ports"`
	AgentEndpoints []string    `json:"agentEndpoints"`
	AgentPackages  string      `json:"agentPackages"`
	Peers          []string    `json:"peers"`
	Linode         Linode      `json:"linode"`
	Registries     Registries  `json:"registries"`
	Timing         Timing      `json:"timing"`
	Backups        Backups     `json:"backups"`
	MaxMachines    int         `json:"maxMachines"`
	LogLevel       slog.Level  `json:"logLevel"`
}

// Linode says how to reach Linode's API.
type Linode struct {
	TokenFile string      `json:"tokenFile"`
	URL       string      `json:"url"`
	Timeout   v1.Duration `json:"timeout"`
}

// Registries says how to reach private container registries.
type Registries struct {
	PlainHTTP []string `json:"plainHTTP"`
	CAFile    string   `json:"caFile"`
}

// Timing holds the periods that an operator may tune.
type Timing struct {
	Heartbeat    v1.Duration `json:"heartbeat"`
	Inventory    v1.Duration `json:"inventory"`
	Certificates v1.Duration `json:"certificates"`
}

func defaults() *Config {
	return &Config{
		DataDir: "/var/lib/skein", Bind: "0.0.0.0", AgentPackages: "/usr/share/skein/agent", MaxMachines: 1000, Backups: defaultBackups,
		Ports:  state.Ports{API: 7440, Agent: 7441, Raft: 7442, Gossip: 7443},
		Linode: Linode{Timeout: v1.Duration(30 * time.Second)},
		Timing: Timing{Heartbeat: v1.Duration(10 * time.Second), Inventory: v1.Duration(time.Minute), Certificates: v1.Duration(720 * time.Hour)},
	}
}

// Load reads a config file. Relative paths in it start at the file's folder.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; `skein-controld init --advertise ADDRESS --linode-token-file FILE` writes one", path)
	} else if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is Load for contents that are already in hand.
func Parse(path string, data []byte) (*Config, error) {
	c := defaults()
	problems := decode(data, c)
	if len(problems) == 0 {
		problems = c.check()
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("%s: %s", path, strings.Join(problems, "; "))
	}
	for _, p := range []*string{&c.DataDir, &c.Linode.TokenFile, &c.AgentPackages, &c.Registries.CAFile, &c.Backups.Dir, &c.Backups.S3.CredentialsFile} {
		if *p != "" && !filepath.IsAbs(*p) {
			*p = filepath.Join(filepath.Dir(path), *p)
		}
	}
	withPort(c.AgentEndpoints, c.Ports.Agent)
	withPort(c.Peers, c.Ports.Raft)
	return c, nil
}

func withPort(addresses []string, port int) {
	for i, address := range addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			addresses[i] = net.JoinHostPort(address, strconv.Itoa(port))
		}
	}
}

func isHost(s string) bool {
	if ip := net.ParseIP(s); ip != nil {
		return !ip.IsUnspecified()
	}
	return len(k8s.IsDNS1123Subdomain(strings.ToLower(s))) == 0
}

func (c *Config) check() (problems []string) {
	need := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	need(c.Name != "", "name: missing; give this server one, such as ctl-1")
	need(c.Advertise != "", "advertise: missing; give the address that others reach this server on")
	need(c.Name == "" || len(k8s.IsDNS1123Subdomain(c.Name)) == 0, "name: %q must be lower-case letters, digits, hyphens and dots, such as ctl-1", c.Name)
	need(c.Advertise == "" || isHost(c.Advertise), "advertise: %q must be the IP address or host name that others reach this server on, without a port", c.Advertise)
	need(net.ParseIP(c.Bind) != nil, "bind: %q must be an IP address, such as 0.0.0.0", c.Bind)
	need(c.DataDir != "", "dataDir: must name a folder")
	need(c.Linode.TokenFile != "", "linode.tokenFile: must name the file that holds the Linode token")
	if u, err := url.Parse(c.Linode.URL); c.Linode.URL != "" {
		need(err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https"), "linode.url: must start with http:// or https://")
	}
	used := map[int]bool{}
	for _, port := range []int{c.Ports.API, c.Ports.Agent, c.Ports.Raft, c.Ports.Gossip} {
		need(port > 0 && port < 1<<16 && !used[port], "ports: %d must be from 1 to 65535, and used once", port)
		used[port] = true
	}
	for _, address := range append(c.Peers[:len(c.Peers):len(c.Peers)], c.AgentEndpoints...) {
		host, _, _ := net.SplitHostPort(address)
		need(isHost(cmp.Or(host, address)), "agentEndpoints and peers: %q must be a host or host:port", address)
	}
	for _, address := range c.Registries.PlainHTTP {
		u, err := url.Parse("//" + address)
		need(err == nil && u.Host == address && isHost(u.Hostname()), "registries.plainHTTP: %q must be a host or host:port, as an image's name has it", address)
	}
	const shortest = v1.Duration(10 * time.Millisecond)
	need(c.Timing.Heartbeat >= shortest, "timing.heartbeat: must be at least %s", shortest)
	need(c.Timing.Inventory >= shortest, "timing.inventory: must be at least %s", shortest)
	need(c.Timing.Certificates.Std() >= 2*time.Second, "timing.certificates: must be at least 2s")
	need(c.Linode.Timeout >= shortest, "linode.timeout: must be at least %s", shortest)
	need(c.MaxMachines > 0, "maxMachines: must be at least 1")
	c.Backups.check(need)
	return problems
}

// Settings returns what the planners need.
func (c *Config) Settings() plan.Settings {
	return plan.Settings{Heartbeat: c.Timing.Heartbeat.Std(), Inventory: c.Timing.Inventory.Std(), MaxMachines: c.MaxMachines}
}

// Server describes this server as the cluster records it.
func (c *Config) Server(id string) state.Server {
	return state.Server{Key: state.Key{Name: id}, Title: c.Name, Host: c.Advertise, Ports: c.Ports}
}

// Listen gives the address to bind one of the ports on.
func (c *Config) Listen(port int) string { return net.JoinHostPort(c.Bind, strconv.Itoa(port)) }
