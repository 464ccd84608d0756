// Package task does what an operator is waiting for at a terminal: it runs a
// command, or reads logs. Nothing here is stored, and nothing is tried twice.
package task

import (
	"context"
	"sync"

	"github.com/skein-fleet/skein/agent/internal/app"
	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/job"
	"github.com/skein-fleet/skein/agent/internal/spool"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

// maxTasks keeps forgotten terminals from using up a small machine.
const maxTasks = 32

// Set is the tasks that are running.
type Set struct {
	// Send delivers a piece, unless ctx ends first.
	Send func(ctx context.Context, piece agentproto.Piece)
	// Confined forbids reading the host's journal.
	Confined bool
	// AppOutput is where the application's output is, unless it is in the journal.
	AppOutput spool.Folder
	Runs      *job.Book

	mu      sync.Mutex
	running map[uint64]*running
	workers sync.WaitGroup
}

type running struct {
	// hangUp ends the sending of pieces, and cancel the work too.
	cancel, hangUp context.CancelFunc
	more           chan struct{}
}

// Handle starts, continues or cancels a task. It never blocks.
func (s *Set) Handle(ctx context.Context, t agentproto.Task, commands command.Runner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r := s.running[t.ID]; {
	case r == nil && t.Starts():
		commands.Log.Hide(t.Hide)
		s.start(ctx, t, commands)
	case r == nil:
	case t.Cancel:
		r.cancel()
	case t.More:
		chans.Wake(r.more)
	}
}

func (s *Set) start(ctx context.Context, t agentproto.Task, commands command.Runner) {
	work, cancel := context.WithCancel(ctx)
	heard, hangUp := context.WithCancel(work)
	r, full := &running{cancel, hangUp, make(chan struct{}, 1)}, len(s.running) >= maxTasks
	if s.running == nil {
		s.running = map[uint64]*running{}
	}
	s.running[t.ID] = r
	r.more <- struct{}{}
	send := func(piece agentproto.Piece) {
		select {
		case <-r.more:
			piece.ID = t.ID
			s.Send(heard, piece)
		case <-heard.Done():
		}
	}
	s.workers.Go(func() {
		defer cancel()
		switch {
		case full:
			send(failed("the agent is busy with too many other commands and logs"))
		case t.Exec != nil:
			send(run(work, *t.Exec, commands))
		case t.Logs.Run != "":
			send(readRun(heard, s.Runs, *t.Logs, commands.Log, send))
		case t.Logs.App && s.AppOutput != "":
			send(readKept(heard, s.AppOutput, func() bool { return t.Logs.Follow }, commands.Log, send))
		case t.Logs.App:
			send(readJournal(heard, app.JournalMatch, t.Logs.Follow, commands, send))
		case t.Logs.Unit == "":
			send(readOwn(heard, commands.Log, t.Logs.Follow, send))
		case s.Confined:
			send(failed("a sandbox's agent does not read the host's journal"))
		default:
			send(readJournal(heard, []string{"--unit=" + t.Logs.Unit}, t.Logs.Follow, commands, send))
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, t.ID)
	})
}

func failed(why string) agentproto.Piece {
	return agentproto.Piece{Done: true, ExitCode: -1, Error: why}
}

// HangUp says that the link is lost. Logs end, and commands run on unheard.
func (s *Set) HangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.running {
		r.hangUp()
	}
}

// Wait returns once every task has ended.
func (s *Set) Wait() { s.workers.Wait() }
