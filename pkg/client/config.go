package client

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/certs"
)

// Config is what is needed to call a cluster. On disk it is a kubeconfig file.
type Config struct {
	// Server is the https URL of any one server. kubectl calls no other.
	Server string
	// OtherServers are the URLs to try when Server fails.
	OtherServers []string
	// CA is the cluster's certificate authority, in PEM.
	CA    []byte
	Token string
	// User and Cluster name the entries in the file.
	User    string
	Cluster string
	// ServerName is the name in the servers' certificates. Empty means the usual one.
	ServerName string
	// Proxy is the URL of a proxy to call through. Empty means the one that the environment names.
	Proxy string
}

// Marshal returns c as a kubeconfig file.
func (c Config) Marshal() []byte {
	cluster := namedCluster{Name: cmp.Or(c.Cluster, "skein")}
	cluster.Cluster.Server, cluster.Cluster.Proxy = c.Server, c.Proxy
	cluster.Cluster.ServerName = cmp.Or(c.ServerName, certs.ServerName)
	cluster.Cluster.CAData = c.CA
	if len(c.OtherServers) > 0 {
		cluster.Cluster.Extensions = []extension{listing(c.OtherServers)}
	}
	user := namedUser{Name: cmp.Or(c.User, "user"), User: map[string]any{"token": c.Token}}
	context := namedContext{Name: user.Name + "@" + cluster.Name}
	context.Context.Cluster, context.Context.User = cluster.Name, user.Name
	// Strings and bytes always marshal.
	data, _ := yaml.Marshal(kubeconfig{
		APIVersion: "v1", Kind: "Config", CurrentContext: context.Name,
		Clusters: []namedCluster{cluster}, Contexts: []namedContext{context}, Users: []namedUser{user},
	})
	return data
}

// DefaultPath returns $SKEIN_CONFIG, or else ~/.config/skein/config.
func DefaultPath() (string, error) {
	if path := os.Getenv("SKEIN_CONFIG"); path != "" {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the config file: %w; set SKEIN_CONFIG", err)
	}
	return filepath.Join(home, ".config", "skein", "config"), nil
}

// LoadConfig reads the current context of a kubeconfig file.
func LoadConfig(path string) (Config, error) {
	data, err := readText(path)
	if err != nil {
		return Config{}, err
	}
	file, err := parseKubeconfig(data)
	if err != nil {
		return Config{}, fmt.Errorf("%s %w", path, err)
	}
	config, err := file.current(filepath.Dir(path))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}
