package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/notify/lookout"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/gossip"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (s *Server) clusterStatus(r *request) error {
	c := state.ClusterOf(r.view)
	status := v1.ClusterStatus{ID: c.ID, Tag: c.Tag(), Servers: s.Node.Servers(r.Context()), Quorum: r.current, Frozen: c.Frozen, Level: state.LevelOf(r.view)}
	status.FailureTolerance = max(0, cluster.Tolerance(status.Servers))
	warn := func(format string, args ...any) {
		status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
	}
	for i, server := range status.Servers {
		status.Servers[i].Leader = server.Leader && status.Quorum
		switch left := time.Until(server.CertificateExpires.Time); {
		case !server.Healthy:
			warn("server %s does not answer; start it, or if it is gone for good run `skein cluster remove %[1]s`", server.Name)
		case left < expiryWarning:
			warn("the certificate of server %s expires in %s; it renews by itself while the server runs", server.Name, v1.Duration(left.Round(time.Second)))
		}
	}
	if loop := s.Node.Loop(); loop != nil && loop.Doubting() {
		warn("the leader has just started, and changes nothing at Linode until it has listed the instances and given agents two heartbeats to return")
	}
	if status.Level < level.Newest {
		warn("new features are off until every server is upgraded; %s", level.NextStep(r.behind()))
	}
	if slices.ContainsFunc(status.Servers, func(server v1.ServerStatus) bool { return server.Healthy && server.Version != version.String() }) {
		warn("the servers run different versions; finish the upgrade")
	}
	if end := s.Node.Dir.Trust().CA.Cert.NotAfter; time.Until(end) < lookout.CANotice {
		warn("the cluster's CA expires on %s; run `skein cluster rotate-ca`", end.Format(time.DateOnly))
	}
	for _, u := range state.Users.List(r.view) {
		if left := time.Until(u.ExpiresAt); left > 0 && left < expiryWarning && (u.Name == r.user.Name || r.user.Role == v1.RoleAdmin) {
			warn("the credential of user %s expires in %s", u.Name, v1.Duration(left.Round(time.Second)))
		}
	}
	if warning := s.Token.Warning(); warning != "" {
		warn("%s", warning)
	}
	if last := state.LastRotation(r.view); last != nil {
		if status.Rotation = new(last.Status); r.scope() != nil {
			status.Rotation.Waiting = "" // It can name machines outside the scope.
		}
		if last.Status.Phase != v1.RotationDone {
			warn("%s", reason.Rotation(*status.Rotation))
		}
		if since := last.Status.KeyUncopiedSince; since != nil {
			warn("%s", reason.KeyUncopied(since.Time))
		}
	}
	if record := state.BackupOf(r.view); record != nil {
		if status.Backups = new(record.At(time.Now())); status.Backups.Failure != "" {
			warn("%s", reason.BackupFailure(*status.Backups))
		}
		if status.Backups.Overdue {
			warn("%s", reason.NoRecentBackup(*status.Backups))
		}
		if last := status.Backups.Last; last != nil && last.Lacks != nil {
			if r.scope() != nil { // It can name fleets outside the scope.
				status.Backups.Last = new(*last)
				status.Backups.Last.Lacks = nil
			} else {
				warn("%s", reason.BackupLacks(last.Lacks))
			}
		}
	}
	if c.NextGossipKey != nil {
		warn("the gossip key is being rotated; that ends once every connected agent has the new one")
	}
	return reply(r, http.StatusOK, status)
}

const expiryWarning = 7 * 24 * time.Hour

func (s *Server) operate(r *request) error {
	options, err := decode[v1.ClusterRequest](r)
	if err != nil {
		return err
	}
	var result v1.ClusterResult
	commit := func(what string, edit func(*state.Draft) error) error {
		if r.dryRun() {
			return s.tryOut(r, func(d *state.Draft, _ admit.Env) error { return edit(d) })
		}
		return r.update(func(d *state.Draft) error {
			audit(d, r.user.Name, state.ClusterOf(d).Ref(), what)
			return edit(d)
		})
	}
	editCluster := func(what string, edit func(*state.Cluster)) error {
		return commit(what, func(d *state.Draft) error {
			c := new(*state.ClusterOf(d))
			edit(c)
			state.Clusters.Put(d, c)
			return nil
		})
	}
	switch r.PathValue("operation") {
	case "token":
		if options.TTL < 0 {
			return apierrors.NewBadRequest("the ttl must not be negative")
		}
		life := cmp.Or(options.TTL, v1.Duration(time.Hour))
		result.Message = fmt.Sprintf("the token lets one server join within %s", life)
		err = commit("made a server join token", func(d *state.Draft) error {
			result.Token = auth.NewJoinToken(d, time.Now().Add(life.Std()))
			return nil
		})
	case "freeze":
		result.Message = "the cluster is frozen: Skein changes nothing at Linode and sends agents no orders until `skein cluster resume`"
		err = editCluster("froze the cluster", func(c *state.Cluster) { c.Frozen = cmp.Or(c.Frozen, r.user.Name+" froze it") })
	case "resume":
		result.Message = "the cluster is no longer frozen"
		err = editCluster("resumed the cluster", func(c *state.Cluster) { c.Frozen = "" })
	case "rotate-gossip-key":
		result.Message = "the gossip key is being rotated; `skein cluster status` says so until it is done"
		err = editCluster("started a rotation of the gossip key", func(c *state.Cluster) {
			if c.NextGossipKey == nil {
				c.NextGossipKey = gossip.NewKey()
				c.GossipKeys = [][]byte{c.GossipKeys[0], c.NextGossipKey}
			}
		})
	case "rotate-key":
		result, err = s.rotate(r, v1.RotatedKey, options, commit)
	case "rotate-ca":
		result, err = s.rotate(r, v1.RotatedCA, options, commit)
	case "delete-strays":
		result.Message, err = s.deleteStrays(r, options.InstanceIDs)
	case "remove":
		result.Message = "server " + options.Server + " is removed"
		err = refusal(s.Node.Remove(r.Context(), options.Server, func(edit func(*state.Draft) error) error { return commit("removed server "+options.Server, edit) }))
	case "transfer-leader":
		result.Message, err = s.transferLeader(r.Context(), options.Server, func(what string) error {
			return commit(what, func(*state.Draft) error { return nil })
		})
	default:
		return errNoRoute
	}
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, result)
}

// refusal makes a membership error a 409, unless it is about reaching the leader.
func refusal(err error) error {
	if err == nil || errors.Is(err, leader.ErrNotLeading) || errors.Is(err, cluster.ErrInDoubt) {
		return err
	}
	return refuse.Conflict("%v", err)
}

func (s *Server) transferLeader(ctx context.Context, name string, record func(what string) error) (string, error) {
	servers := s.Node.Servers(ctx)
	to, err := cluster.Successor(servers)
	if name != "" {
		to, err = cluster.Find(servers, name)
	}
	switch {
	case err != nil:
		return "", refusal(err)
	case !to.Healthy || !to.Voter:
		return "", refuse.Conflict("server %s is not a healthy voter; see `skein cluster status`", to.Name)
	case !to.Leader:
		if err = record("asked server " + to.Name + " to lead"); err == nil {
			err = refusal(s.Node.HandOver(ctx, to.ID))
		}
	}
	return "server " + to.Name + " is now the leader", err
}
