package client

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/natefinch/atomic"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const outdatedCA = "the cluster has a new CA, which was signed by the one in this config; run `skein user refresh`, so that kubectl works and the old CA is no longer trusted"

// CA returns, in PEM, the certificate that users should trust. After a rotation it differs from the config's.
func (c *Client) CA(ctx context.Context) ([]byte, error) {
	authority, err := fetch[v1.Authority](ctx, c, request{method: http.MethodGet, path: operationsRoot + "cluster/ca"}, nil)
	return []byte(authority.Certificate), err
}

// RefreshConfig puts the cluster's present CA into the kubeconfig file at path,
// and leaves the rest of it as it is. It reports whether that changed the file.
func RefreshConfig(ctx context.Context, path string) (changed bool, err error) {
	c, err := Load(path)
	if err != nil {
		return false, err
	}
	defer c.Close()
	config, err := LoadConfig(path)
	if err != nil {
		return false, err
	}
	ca, err := c.CA(ctx)
	if err != nil || bytes.Equal(ca, config.CA) {
		return false, err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false, err
	}
	file, err := readText(target)
	if err != nil {
		return false, err
	}
	old := base64.StdEncoding.AppendEncode(nil, config.CA)
	if !bytes.Contains(file, old) {
		return false, fmt.Errorf("%s does not hold its CA on one line of its own; put the output of `skein cluster ca` where it keeps it", path)
	}
	if err := atomic.WriteFile(target, bytes.NewReader(bytes.ReplaceAll(file, old, base64.StdEncoding.AppendEncode(nil, ca)))); err != nil {
		return false, err
	}
	config.CA = ca // The list of servers is filed under it.
	c.servers.persist(path, config)
	c.servers.save()
	return true, nil
}
