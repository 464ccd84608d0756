package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// history returns the runs of the job in the path, or of the fleet's release command.
func (r *request) history() ([]*state.Run, error) {
	o, err := r.find(r.view)
	if err != nil {
		return nil, err
	}
	switch o.(type) {
	case *v1.Job:
		return state.RunsOf(r.view, v1.RefOf(o)), nil
	case v1.Owner:
		return state.RunsOf(r.view, state.FleetOf(o)), nil
	}
	return nil, refuse.BadRequest("%s has no runs; name a job, or a fleet for its release command", v1.RefOf(o))
}

func listRuns(r *request) error {
	history, err := r.history()
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, v1.Items[v1.Run]{Items: append([]v1.Run{}, each.Map(history, func(run *state.Run) v1.Run { return run.Run })...)})
}

// runOutput streams what a machine has kept of one run's output, or else the end of it that the state has.
func (s *Server) runOutput(r *request) error {
	history, err := r.history()
	if err != nil {
		return err
	}
	query := r.URL.Query()
	matches := func(option, value string) bool { return query.Get(option) == "" || query.Get(option) == value }
	history = each.Where(history, func(run *state.Run) bool {
		return run.ID == r.PathValue("id") && run.MachineUID != "" && matches("machine", run.Machine) && matches("attempt", fmt.Sprint(run.Attempt))
	})
	if len(history) == 0 {
		return refuse.NotFound("no run with the id %.60q has started, or it has left the history", r.PathValue("id"))
	}
	run, agents := history[len(history)-1], s.Tasks.NewCaller()
	defer agents.Close()
	stream(s, r, func(ctx context.Context, emit func(v1.LogEvent)) {
		emit(v1.LogEvent{})
		var failure string
		running, sent := run.Outcome == host.RunRunning, false
		err := agents.Do(ctx, run.MachineUID, agentproto.Task{Logs: &agentproto.Logs{Run: run.Name, Follow: running && r.flag("follow")}}, func(p agentproto.Piece) {
			if failure = p.Error; p.Stdout != "" {
				sent = true
				emit(v1.LogEvent{Text: p.Stdout})
			}
		})
		if err != nil {
			failure = err.Error()
		}
		if failure != "" && !running && !sent {
			emit(v1.LogEvent{Text: run.Tail, Tail: true, Done: true})
		} else {
			emit(v1.LogEvent{Done: true, Error: failure})
		}
	})
	return nil
}
