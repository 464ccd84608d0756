package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Servers returns every server made so far, running or not.
func (r *Rig) Servers() []*Server {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.servers)
}

// Server returns the server with a name such as "ctl-1", or nil.
func (r *Rig) Server(name string) *Server {
	s, _ := each.Find(r.Servers(), func(s *Server) bool { return s.Name == name })
	return s
}

// Status runs `skein cluster status`.
func (r *Rig) Status(ctx context.Context) (v1.ClusterStatus, error) {
	var status v1.ClusterStatus
	out, err := r.output(ctx, CLI, "cluster", "status", "-o", "json")
	if len(out) == 0 { // an unhealthy cluster may be described and still fail the command
		return status, errors.Join(errors.New("no cluster status"), err)
	}
	return status, json.Unmarshal(out, &status)
}

// WaitLeader waits until a running server leads, and returns it.
func (r *Rig) WaitLeader(ctx context.Context) (*Server, error) {
	var leader *Server
	err := Poll(ctx, func() (err error) {
		_, leader, err = r.findLeader(ctx)
		return err
	})
	return leader, err
}

// WaitHealthy waits until there is a leader and every running server is a
// healthy voter.
func (r *Rig) WaitHealthy(ctx context.Context) error {
	return Poll(ctx, func() error {
		status, _, err := r.findLeader(ctx)
		if err != nil {
			return err
		}
		for _, s := range r.Servers() {
			votes := func(reported v1.ServerStatus) bool {
				return reported.Name == s.Name && reported.Voter && reported.Healthy
			}
			if s.Running() && !slices.ContainsFunc(status.Servers, votes) {
				return fmt.Errorf("server %s is not a healthy voter; its log ends:\n%s", s.Name, Tail(s.Log, 10))
			}
		}
		return nil
	})
}

func (r *Rig) findLeader(ctx context.Context) (v1.ClusterStatus, *Server, error) {
	status, err := r.Status(ctx)
	if err != nil {
		return status, nil, err
	}
	for _, reported := range status.Servers {
		if s := r.Server(reported.Name); reported.Leader && s != nil && s.Running() {
			return status, s, nil
		}
	}
	return status, nil, errors.New("no running server leads")
}
