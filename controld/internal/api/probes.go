package api

import (
	"context"
	"io"
	"time"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/guard/ratelimit"
)

func healthy(r *request) error {
	_, _ = io.WriteString(r.w, "ok\n")
	return nil
}

func (s *Server) ready(r *request) error {
	if !s.probes.Allow(ratelimit.Host(r.Request)) {
		return errTooMany
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	if _, err := s.Node.Sync(ctx); err != nil {
		return cluster.ErrNoQuorum
	}
	return healthy(r)
}

func (s *Server) metrics(r *request) error {
	r.limitAnswer()
	s.Metrics(r.view).ServeHTTP(r.w, r.Request)
	return nil
}
