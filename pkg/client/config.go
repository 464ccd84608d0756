package client

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/text"
)

// Config is what is needed to call a cluster. On disk it is a kubeconfig file.
type Config struct {
	// Server is the https URL of any one server.
	Server string
	// CA is the cluster's certificate authority, in PEM.
	CA    []byte
	Token string
	// User and Cluster name the entries in the file.
	User    string
	Cluster string
	// ServerName is the name in the servers' certificates. Empty means the usual one.
	ServerName string
}

type kubeconfig struct {
	APIVersion     string         `json:"apiVersion"`
	Kind           string         `json:"kind"`
	CurrentContext string         `json:"current-context"`
	Clusters       []namedCluster `json:"clusters"`
	Contexts       []namedContext `json:"contexts"`
	Users          []namedUser    `json:"users"`
}

type namedCluster struct {
	Name    string `json:"name"`
	Cluster struct {
		Server     string `json:"server"`
		ServerName string `json:"tls-server-name,omitempty"`
		CAData     []byte `json:"certificate-authority-data,omitempty"`
		CAFile     string `json:"certificate-authority,omitempty"`
	} `json:"cluster"`
}

type namedContext struct {
	Name    string `json:"name"`
	Context struct {
		Cluster string `json:"cluster"`
		User    string `json:"user"`
	} `json:"context"`
}

type namedUser struct {
	Name string `json:"name"`
	User struct {
		Token     string `json:"token,omitempty"`
		TokenFile string `json:"tokenFile,omitempty"`
	} `json:"user"`
}

// Marshal returns c as a kubeconfig file.
func (c Config) Marshal() []byte {
	cluster := namedCluster{Name: cmp.Or(c.Cluster, "skein")}
	cluster.Cluster.Server = c.Server
	cluster.Cluster.ServerName = cmp.Or(c.ServerName, certs.ServerName)
	cluster.Cluster.CAData = c.CA
	user := namedUser{Name: cmp.Or(c.User, "user")}
	user.User.Token = c.Token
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
	var file kubeconfig
	// The parser's message is dropped because it can quote the token.
	if yaml.Unmarshal(data, &file) != nil || len(file.Contexts) == 0 {
		return Config{}, fmt.Errorf("%s is not a kubeconfig file; use one from `skein-controld init` or `skein user add`", path)
	}
	config, err := file.current(filepath.Dir(path))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func (k kubeconfig) current(dir string) (Config, error) {
	i := slices.IndexFunc(k.Contexts, func(c namedContext) bool { return c.Name == k.CurrentContext })
	if i < 0 {
		return Config{}, fmt.Errorf("current-context %q is not among its contexts", k.CurrentContext)
	}
	context := k.Contexts[i].Context
	ci := slices.IndexFunc(k.Clusters, func(c namedCluster) bool { return c.Name == context.Cluster })
	ui := slices.IndexFunc(k.Users, func(u namedUser) bool { return u.Name == context.User })
	if ci < 0 || ui < 0 {
		return Config{}, fmt.Errorf("context %q names a cluster or user that the file lacks", k.CurrentContext)
	}
	cluster, user := k.Clusters[ci].Cluster, k.Users[ui].User
	ca, caErr := inlineOrFile(cluster.CAData, dir, cluster.CAFile)
	token, tokenErr := inlineOrFile([]byte(user.Token), dir, user.TokenFile)
	return Config{
		Server: cluster.Server, ServerName: cluster.ServerName, CA: ca,
		Token: strings.TrimSpace(string(token)), User: context.User, Cluster: context.Cluster,
	}, errors.Join(caErr, tokenErr)
}

func inlineOrFile(inline []byte, dir, file string) ([]byte, error) {
	if len(inline) > 0 || file == "" {
		return inline, nil
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	return readText(file)
}

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return text.Decode(data)
}
