package client

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/each"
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

// Marshal returns c as a kubeconfig file.
func (c Config) Marshal() []byte {
	cluster, user := cmp.Or(c.Cluster, "skein"), cmp.Or(c.User, "user")
	server := kubeconfig.Cluster{Server: c.Server, TLSServerName: cmp.Or(c.ServerName, certs.ServerName), CertificateAuthorityData: c.CA}
	// Strings and bytes always marshal.
	data, _ := yaml.Marshal(kubeconfig.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: user + "@" + cluster,
		Clusters:  []kubeconfig.NamedCluster{{Name: cluster, Cluster: server}},
		AuthInfos: []kubeconfig.NamedAuthInfo{{Name: user, AuthInfo: kubeconfig.AuthInfo{Token: c.Token}}},
		Contexts:  []kubeconfig.NamedContext{{Name: user + "@" + cluster, Context: kubeconfig.Context{Cluster: cluster, AuthInfo: user}}},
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
	var file kubeconfig.Config
	// The parser's message is dropped because it can quote the token.
	if yaml.Unmarshal(data, &file) != nil || len(file.Contexts) == 0 {
		return Config{}, fmt.Errorf("%s is not a kubeconfig file; use one from `skein-controld init` or `skein user add`", path)
	}
	config, err := currentConfig(file, filepath.Dir(path))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func currentConfig(k kubeconfig.Config, dir string) (Config, error) {
	current, ok := each.Find(k.Contexts, func(c kubeconfig.NamedContext) bool { return c.Name == k.CurrentContext })
	if !ok {
		return Config{}, fmt.Errorf("current-context %q is not among its contexts", k.CurrentContext)
	}
	context := current.Context
	ci := slices.IndexFunc(k.Clusters, func(c kubeconfig.NamedCluster) bool { return c.Name == context.Cluster })
	ui := slices.IndexFunc(k.AuthInfos, func(u kubeconfig.NamedAuthInfo) bool { return u.Name == context.AuthInfo })
	if ci < 0 || ui < 0 {
		return Config{}, fmt.Errorf("context %q names a cluster or user that the file lacks", k.CurrentContext)
	}
	cluster, user := k.Clusters[ci].Cluster, k.AuthInfos[ui].AuthInfo
	ca, caErr := inlineOrFile(cluster.CertificateAuthorityData, dir, cluster.CertificateAuthority)
	token, tokenErr := inlineOrFile([]byte(user.Token), dir, user.TokenFile)
	return Config{
		Server: cluster.Server, ServerName: cluster.TLSServerName, CA: ca,
		Token: strings.TrimSpace(string(token)), User: context.AuthInfo, Cluster: context.Cluster,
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
