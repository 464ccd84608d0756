package client

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/internal/credential"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/syntax"
	"github.com/skein-fleet/skein/internal/text"
)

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
		Server     string      `json:"server"`
		ServerName string      `json:"tls-server-name,omitempty"`
		CAData     []byte      `json:"certificate-authority-data,omitempty"`
		CAFile     string      `json:"certificate-authority,omitempty"`
		Proxy      string      `json:"proxy-url,omitempty"`
		Extensions []extension `json:"extensions,omitempty"`
	} `json:"cluster"`
}

// extension is where a kubeconfig keeps what kubectl does not know. kubectl preserves it.
type extension struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"extension"`
}

const serversExtension = "skein.dev/servers"

type otherServers struct {
	Others []string `json:"others"`
}

func listing(others []string) extension {
	value, _ := json.Marshal(otherServers{others}) // Strings always marshal.
	return extension{serversExtension, value}
}

type namedContext struct {
	Name    string `json:"name"`
	Context struct {
		Cluster string `json:"cluster"`
		User    string `json:"user"`
	} `json:"context"`
}

type namedUser struct {
	Name string         `json:"name"`
	User map[string]any `json:"user"`
}

// parseKubeconfig drops the parser's messages about values, because they can quote the token.
func parseKubeconfig(data []byte) (file kubeconfig, err error) {
	if err := yamlnode.Unmarshal(data, new(yamlnode.Node)); err != nil {
		line, cause := syntax.Explain(err, data)
		return file, fmt.Errorf("is not a kubeconfig file: line %d: %s", line, cause)
	}
	err = yaml.Unmarshal(data, &file)
	if _, damaged := errors.AsType[base64.CorruptInputError](err); damaged {
		return file, errors.New("has a damaged certificate-authority-data; copy the file again")
	} else if err != nil || len(file.Contexts) == 0 {
		return file, errors.New("is not a kubeconfig file; use one from `skein-controld init` or `skein user add`")
	}
	var first, rest map[string]any
	documents := yamlnode.NewDecoder(bytes.NewReader(data))
	for err = documents.Decode(&first); err == nil && rest == nil; {
		err = documents.Decode(&rest)
	}
	if !errors.Is(err, io.EOF) {
		return file, errors.New("repeats a key or holds several configs, as after `>>`; keep one config in a file")
	}
	return file, nil
}

func (k kubeconfig) current(dir string) (config Config, err error) {
	context, found := each.Find(k.Contexts, func(c namedContext) bool { return c.Name == k.CurrentContext })
	if !found {
		return config, fmt.Errorf("current-context %q is not among its contexts", k.CurrentContext)
	}
	named, hasCluster := each.Find(k.Clusters, func(c namedCluster) bool { return c.Name == context.Context.Cluster })
	user, hasUser := each.Find(k.Users, func(u namedUser) bool { return u.Name == context.Context.User })
	if !hasCluster || !hasUser {
		return config, fmt.Errorf("context %q names a cluster or user that the file lacks", k.CurrentContext)
	}
	cluster := named.Cluster
	var servers otherServers
	if e, found := each.Find(cluster.Extensions, func(e extension) bool { return e.Name == serversExtension }); found && json.Unmarshal(e.Value, &servers) != nil {
		return config, fmt.Errorf("the extension %s must hold a list of URLs, named others; remove it, and run `skein user refresh`", serversExtension)
	}
	config = Config{Server: cluster.Server, OtherServers: servers.Others, ServerName: cluster.ServerName, Proxy: cluster.Proxy, User: user.Name, Cluster: named.Name}
	if config.CA, err = inlineOrFile(cluster.CAData, dir, "certificate-authority", cluster.CAFile); err != nil {
		return config, err
	}
	config.Token, err = user.token(dir)
	return config, err
}

// token refuses every other way to say who calls, or kubectl and skein would be different users.
func (u namedUser) token(dir string) (string, error) {
	for _, key := range slices.Sorted(maps.Keys(u.User)) {
		if key != "token" && key != "tokenFile" && key != "extensions" {
			return "", fmt.Errorf("user %q has %.40q, and Skein takes only token or tokenFile; remove it, or choose Skein's context", u.Name, key)
		}
	}
	inline, _ := u.User["token"].(string)
	file, _ := u.User["tokenFile"].(string)
	content, err := inlineOrFile([]byte(inline), dir, "tokenFile", file)
	if err != nil {
		return "", err
	}
	token, err := credential.Token(content)
	if err != nil && !errors.Is(err, credential.ErrEmpty) { // New refuses an empty one, which a program may fill in first.
		return "", fmt.Errorf("%s %w", cmp.Or(file, "the token"), err)
	}
	return token, nil
}

func inlineOrFile(inline []byte, dir, key, file string) ([]byte, error) {
	switch {
	case file == "":
		return inline, nil
	case len(inline) > 0:
		return nil, fmt.Errorf("%s names a file, and its value is also given in place; keep one", key)
	case !filepath.IsAbs(file):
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
