package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const operationsRoot = "/skein/v1/"

// Apply writes several objects, all or none.
func (c *Client) Apply(ctx context.Context, in v1.ApplyRequest) (v1.ApplyResult, error) {
	return fetch[v1.ApplyResult](ctx, c, request{method: http.MethodPost, path: operationsRoot + "apply", repeatable: true, slow: true}, in)
}

// Plan returns what Apply would do, and changes nothing.
func (c *Client) Plan(ctx context.Context, in v1.ApplyRequest) (v1.Plan, error) {
	return fetch[v1.Plan](ctx, c, request{method: http.MethodPost, path: operationsRoot + "plan", readOnly: true, slow: true}, in)
}

// UploadBundle sends a packed bundle, unless the cluster has it already.
func (c *Client) UploadBundle(ctx context.Context, digest string, packed io.ReaderAt, size int64) error {
	path := operationsRoot + "bundles/" + url.PathEscape(digest)
	err := c.call(ctx, request{method: http.MethodHead, path: path}, nil, nil)
	// An answer to HEAD has no message, so a refusal is left for the PUT to explain.
	if _, refused := errors.AsType[*apierrors.StatusError](err); !refused || apierrors.IsServiceUnavailable(err) {
		return err
	}
	return c.call(ctx, request{
		method: http.MethodPut, path: path, repeatable: true, slow: true,
		body: io.NewSectionReader(packed, 0, size), contentType: "application/octet-stream",
	}, nil, nil)
}

// FindBundles returns the digests of the stored bundles that have this
// bundle.Content. Naming one of them, in place of a new upload, keeps a change
// of compressor from counting as a change of code.
func (c *Client) FindBundles(ctx context.Context, content string) ([]string, error) {
	r := request{method: http.MethodGet, path: operationsRoot + "bundles", query: url.Values{"content": {content}}, slow: true}
	return fetchItems[string](ctx, c, r)
}

// Logs returns a machine's recent output, straight from its agent.
func (c *Client) Logs(ctx context.Context, machine string) (v1.Output, error) {
	path := objectsRoot + "machines/" + url.PathEscape(machine) + "/logs"
	return fetch[v1.Output](ctx, c, request{method: http.MethodGet, path: path, external: true}, nil)
}

// Diff returns the values and diffs that a machine kept from a ConfigRun.
func (c *Client) Diff(ctx context.Context, run, machine string) (v1.Output, error) {
	path := objectsRoot + "configruns/" + url.PathEscape(run) + "/diff"
	return fetch[v1.Output](ctx, c, request{method: http.MethodGet, path: path, query: url.Values{"machine": {machine}}, external: true}, nil)
}

// Costs returns the monthly price of each top-level owner.
func (c *Client) Costs(ctx context.Context) ([]v1.Cost, error) {
	return fetchItems[v1.Cost](ctx, c, request{method: http.MethodGet, path: operationsRoot + "costs", optional: true})
}

// Autoscale returns the leader's latest readings of each autoscaled fleet. Those in a fleet's status may be an hour old.
func (c *Client) Autoscale(ctx context.Context) ([]v1.FleetAutoscale, error) {
	return fetchItems[v1.FleetAutoscale](ctx, c, request{method: http.MethodGet, path: operationsRoot + "autoscale", optional: true})
}

// Cluster describes the servers. It works without quorum.
func (c *Client) Cluster(ctx context.Context) (v1.ClusterStatus, error) {
	return fetch[v1.ClusterStatus](ctx, c, request{method: http.MethodGet, path: operationsRoot + "cluster"}, nil)
}

// Strays lists the differences between the cluster's machines and Linode.
func (c *Client) Strays(ctx context.Context) ([]v1.Stray, error) {
	return fetchItems[v1.Stray](ctx, c, request{method: http.MethodGet, path: operationsRoot + "cluster/strays", slow: true, external: true})
}

// Operation is something that an admin asks of the cluster.
type Operation string

// The cluster operations.
const (
	NewJoinToken    Operation = "token"
	RemoveServer    Operation = "remove"
	TransferLeader  Operation = "transfer-leader"
	Freeze          Operation = "freeze"
	Resume          Operation = "resume"
	DeleteStrays    Operation = "delete-strays"
	RotateGossipKey Operation = "rotate-gossip-key"
	// RotateKey and RotateCA start a rotation, which Cluster then reports on.
	RotateKey Operation = "rotate-key"
	RotateCA  Operation = "rotate-ca"
)

// Operate carries out a cluster operation.
func (c *Client) Operate(ctx context.Context, op Operation, in v1.ClusterRequest) (v1.ClusterResult, error) {
	r := request{method: http.MethodPost, path: operationsRoot + "cluster/" + url.PathEscape(string(op)), slow: true, repeatable: in.RequestID != ""}
	return fetch[v1.ClusterResult](ctx, c, r, in)
}

// Snapshot writes a backup to w and checks it against the server's checksum.
// After an error, what was written must be discarded.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) (size int64, err error) {
	saved, err := c.Backup(ctx, w)
	return saved.Size, err
}

// SavedBackup describes what Backup wrote.
type SavedBackup struct {
	Size int64
	// KeyID names the cluster key that opens it. Servers below level 3 do not say.
	KeyID string
	// KeepEarlier, if set, is one word for why an earlier backup is still needed:
	// this one has a new key, or lacks a bundle. OnWarning gets the particulars.
	KeepEarlier string
}

// Backup is Snapshot, and says more of what it wrote.
func (c *Client) Backup(ctx context.Context, w io.Writer) (saved SavedBackup, err error) {
	resp, err := c.do(ctx, request{method: http.MethodGet, path: operationsRoot + "cluster/snapshot", slow: true, stream: true})
	if err != nil {
		return saved, err
	}
	defer resp.Body.Close()
	saved.KeyID, saved.KeepEarlier = resp.Header.Get(v1.HeaderKeyID), resp.Header.Get(v1.HeaderKeepEarlier)
	hash := sha256.New()
	if saved.Size, err = io.Copy(io.MultiWriter(w, hash), resp.Body); err != nil {
		return saved, fmt.Errorf("download the snapshot: %w", err)
	}
	if resp.Trailer.Get("Skein-Sha256") != hex.EncodeToString(hash.Sum(nil)) {
		return saved, errors.New("the snapshot is incomplete or does not match the server's checksum; try again")
	}
	return saved, nil
}

// Users lists who may call the API.
func (c *Client) Users(ctx context.Context) ([]v1.User, error) {
	return fetchItems[v1.User](ctx, c, request{method: http.MethodGet, path: operationsRoot + "users"})
}

// AddUser adds a user. The result holds the only copy of the user's config.
func (c *Client) AddUser(ctx context.Context, in v1.UserRequest) (v1.User, error) {
	return fetch[v1.User](ctx, c, request{method: http.MethodPost, path: operationsRoot + "users"}, in)
}

// RevokeUser ends a user's access at once.
func (c *Client) RevokeUser(ctx context.Context, name string) (v1.ClusterResult, error) {
	r := request{method: http.MethodDelete, path: operationsRoot + "users/" + url.PathEscape(name), repeatable: true}
	return fetch[v1.ClusterResult](ctx, c, r, nil)
}

// Metrics returns one server's metrics in Prometheus' text format.
func (c *Client) Metrics(ctx context.Context) ([]byte, error) {
	resp, err := c.do(ctx, request{method: http.MethodGet, path: "/metrics"})
	return resp.data, err
}

// MetricsOf is Metrics for the server at an address that Cluster gave. Only the leader has some of them.
func (c *Client) MetricsOf(ctx context.Context, address string) ([]byte, error) {
	resp, _, err := c.attempt(ctx, address, request{method: http.MethodGet, path: "/metrics"}, time.Now().Add(c.limits.answer))
	return resp.data, err
}

// Healthy returns nil if any server answers.
func (c *Client) Healthy(ctx context.Context) error {
	return c.call(ctx, request{method: http.MethodGet, path: "/healthz"}, nil, nil)
}

// Ready returns nil if a server can reach a quorum.
func (c *Client) Ready(ctx context.Context) error {
	return c.call(ctx, request{method: http.MethodGet, path: "/readyz"}, nil, nil)
}

// Doctor has the servers check themselves and the Linode account against the
// fleets, as they would be after an apply of in, which may be empty. It changes
// nothing, and works without quorum.
func (c *Client) Doctor(ctx context.Context, in v1.ApplyRequest) (v1.Checkup, error) {
	return fetch[v1.Checkup](ctx, c, request{method: http.MethodPost, path: operationsRoot + "doctor", readOnly: true, external: true}, in)
}
