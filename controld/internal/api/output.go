package api

import (
	"net/http"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (s *Server) logs(r *request) error { return s.askAgent(r, r.PathValue("name"), "") }

func (s *Server) diff(r *request) error {
	run, err := admit.Find(r.view, v1.Ref{Kind: v1.KindConfigRun, Name: r.PathValue("name")})
	if err != nil {
		return err
	}
	if err := r.mayReadDiffs(); err != nil {
		return err
	}
	return s.askAgent(r, r.URL.Query().Get("machine"), string(run.GetUID()))
}

func (s *Server) askAgent(r *request, machine, run string) error {
	m, err := admit.Find(r.view, v1.Ref{Kind: v1.KindMachine, Name: machine})
	if err != nil {
		return err
	}
	answer, err := s.Hub.Ask(r.Context(), string(m.GetUID()), run)
	if err != nil {
		return refuse.Conflict("%s: %v; see `skein describe %[1]s`", v1.RefOf(m), err)
	}
	return reply(r, http.StatusOK, v1.Output{Machine: machine, Text: answer})
}
