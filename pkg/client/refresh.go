package client

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/natefinch/atomic"
	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// RefreshConfig puts the cluster's present CA and servers into the kubeconfig file
// at path, and keeps all else that it holds. It reports whether the CA was new.
func RefreshConfig(ctx context.Context, path string) (changed bool, err error) {
	c, err := Load(path)
	if err != nil {
		return false, err
	}
	defer c.Close()
	ca, err := c.CA(ctx)
	if err != nil {
		return false, err
	}
	config, err := LoadConfig(path)
	if err != nil {
		return false, err
	}
	file, err := readText(path)
	if err != nil {
		return false, err
	}
	server, others := config.Server, c.servers.others()
	// kubectl calls no other. An address that answers is kept, since it may be a tunnel.
	if l := c.servers; len(others) > 0 && !slices.Contains(l.members, l.configured) && !c.answers(ctx) {
		server, others = others[0], others[1:]
	}
	newCA, newServers := !bytes.Equal(ca, config.CA), server != config.Server || !slices.Equal(others, config.OtherServers)
	if !newCA && !newServers {
		return false, nil
	}
	old := base64.StdEncoding.AppendEncode(nil, config.CA)
	if newCA && !bytes.Contains(file, old) {
		return false, fmt.Errorf("%s does not hold its CA on one line of its own; put the output of `skein cluster ca` where it keeps it", path)
	}
	file = bytes.ReplaceAll(file, old, base64.StdEncoding.AppendEncode(nil, ca))
	if newServers {
		if file, err = withServers(file, config.Cluster, server, others); err != nil {
			return false, fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := replaceFile(path, file); err != nil {
		return false, err
	}
	c.servers.save() // The list is filed under the CA.
	return newCA, nil
}

// answers reports whether the config's own address leads to a server.
func (c *Client) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*suspect)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+c.servers.configured+"/healthz", nil)
	if err != nil {
		return false
	}
	answer, err := c.transport.RoundTrip(request)
	return err == nil && answer.Body.Close() == nil
}

// keepServers lists the servers in a config that is still as Skein wrote it. The
// first admin's is older than every server but one, and is then copied elsewhere.
// A file that someone has edited or protected is theirs, and stays as it is.
func keepServers(path string, config Config, others []string) {
	if slices.Equal(others, config.OtherServers) {
		return
	}
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm()&0o200 == 0 || !isOwn(info) {
		return
	}
	if file, _ := os.ReadFile(path); bytes.Equal(file, config.Marshal()) {
		config.OtherServers = others
		_ = replaceFile(path, config.Marshal()) // The saved list serves this computer without it.
	}
}

func replaceFile(path string, content []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return atomic.WriteFile(target, bytes.NewReader(content))
}

// withServers edits a kubeconfig as a tree, which keeps its comments and its other clusters.
func withServers(file []byte, cluster, server string, others []string) ([]byte, error) {
	var document, entry yamlnode.Node
	if yamlnode.Unmarshal(file, &document) != nil {
		return nil, errors.New("it is not YAML")
	}
	written, _ := yaml.Marshal(listing(others)) // Strings always marshal.
	if err := yamlnode.Unmarshal(written, &entry); err != nil {
		return nil, err
	}
	named := func(name string) func(*yamlnode.Node) bool {
		return func(n *yamlnode.Node) bool { return child(n, "name").Value == name }
	}
	clusters := child(document.Content[0], "clusters").Content
	i := slices.IndexFunc(clusters, named(cluster))
	if i < 0 || child(clusters[i], "cluster").Kind != yamlnode.MappingNode {
		return nil, fmt.Errorf("cluster %q is given by a YAML alias; write it out", cluster)
	}
	child(child(clusters[i], "cluster"), "server").Value = server
	extensions := child(child(clusters[i], "cluster"), "extensions")
	extensions.Kind, extensions.Tag = yamlnode.SequenceNode, ""
	extensions.Content = append(slices.DeleteFunc(extensions.Content, named(serversExtension)), entry.Content[0])

	var out bytes.Buffer
	encoder := yamlnode.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := encoder.Encode(&document)
	return out.Bytes(), err
}

// child returns the value of a mapping's key, which it adds if need be.
func child(mapping *yamlnode.Node, key string) *yamlnode.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[len(pair)-1]
		}
	}
	value := &yamlnode.Node{Kind: yamlnode.ScalarNode}
	mapping.Content = append(mapping.Content, &yamlnode.Node{Kind: yamlnode.ScalarNode, Value: key}, value)
	return value
}
