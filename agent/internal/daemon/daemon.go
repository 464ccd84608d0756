// Package daemon is the agent's main loop. It turns orders into checks, steps
// and configuration runs, and what they find into a report.
//
// One goroutine owns all state. Work that takes time runs elsewhere and posts
// its outcome back, after which the loop looks afresh at what should be running.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/skein-fleet/skein/agent/internal/app"
	"github.com/skein-fleet/skein/agent/internal/artifact"
	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/config"
	"github.com/skein-fleet/skein/agent/internal/job"
	"github.com/skein-fleet/skein/agent/internal/launch"
	"github.com/skein-fleet/skein/agent/internal/link"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/agent/internal/task"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/version"
)

// Options are the flags of `skein-agent run`.
type Options struct {
	StateDir string
	JoinFile string
	// Bind is the machine's own address. Nil leaves each use to its default.
	Bind net.IP
	// Confine, if set, is the only folder that Secrets may be written in, and
	// forbids whatever else would configure the host.
	Confine string
	// Overlay runs dry runs and drift checks in a throwaway copy of the machine.
	Overlay bool
	// Units has systemd run the application and the runs. Otherwise they are the agent's children.
	Units bool
	Log   *slog.Logger
}

func siteOf(o Options) (site launch.Site, err error) {
	if site.Confine = o.Confine; o.Units {
		site.Agent, err = os.Executable()
	}
	return site, err
}

// Run runs the agent until ctx ends, or until the servers refuse to enrol it.
func Run(ctx context.Context, options Options) (err error) {
	if options.StateDir, err = filepath.Abs(options.StateDir); err != nil {
		return err
	}
	if options.Confine != "" {
		if options.Confine, err = filepath.Abs(options.Confine); err != nil {
			return err
		}
	}
	site, err := siteOf(options)
	if err != nil {
		return err
	}
	store, err := state.Open(options.StateDir)
	if err != nil {
		return err
	}
	defer store.Close()
	if ended := command.EndLeftovers(options.StateDir); ended > 0 {
		options.Log.Warn("stopped processes left over from commands that were running when the agent last exited", "processes", ended)
	}
	token, err := identify(store, options)
	if err == nil {
		err = bindToInstance(store, system.InstanceIDs(), options.Log)
	}
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	saved := store.Get()
	l := &loop{
		Options: options, ctx: ctx, stop: stop, store: store, events: make(chan func()), output: &output.Log{},
		work: saved.Work, saved: saved.Work, gone: saved.Gone, started: time.Now(),
		upkeep:  newUpkeep(options),
		peers:   newPeers(saved.Identity.UID, options),
		drain:   sequence{source: output.Drain},
		resume:  sequence{source: output.Resume},
		secrets: secrets{keeper: newKeeper(store, options)},
		site:    site,
		app:     application{keeper: app.Open(ctx, site, options.StateDir)},
		jobs:    jobs{book: job.Open(site, options.StateDir), all: map[string]*jobRun{}},
	}
	if l.app.State = l.app.keeper.State; l.app.Spec != nil {
		hideVariables(l.app.Spec.Secrets, l.output)
	}
	l.output.Hide([]agentproto.SecretFile{{Data: []byte(token.Encode() + "\n" + token.Secret)}}) // A user's script may print the join file.
	l.output.Hide(l.secrets.keeper.Held())
	// Work starts from the saved orders, and an earlier release kept no list of their Secrets' files.
	l.output.Withhold.Store(saved.Work.Orders != nil)
	l.link, err = link.New(link.Config{
		Store: store, Token: token, Source: options.Bind, Discovered: l.peers.servers, Log: options.Log,
		OnEvent: func(event link.Event) { l.post(ctx, func() { l.hear(event) }) },
	})
	if err != nil {
		return err
	}
	l.tasks = &task.Set{Send: l.link.SendPiece, Confined: options.Confine != "", Runs: l.jobs.book}
	if !options.Units {
		l.tasks.AppOutput = app.Output(options.StateDir)
	}
	l.fetches = newFetches(artifact.New(site, options.StateDir, l.link.FetchBundle, l.output))
	l.runs.runner = &config.Runner{Fetch: l.link.FetchBundle, Confined: options.Confine != "", Overlay: options.Overlay}
	options.Log.Debug("starting", "version", version.String(), "uid", saved.Identity.UID)
	return l.run()
}

// identify settles which machine the agent is. The join file decides if it can
// be read, which is how a host that was released is adopted anew.
func identify(store *state.Store, options Options) (certs.Token, error) {
	identity := store.Get().Identity
	token, err := readToken(options.JoinFile)
	if err == nil && garbled(token.ID, identity.UID) {
		err = fmt.Errorf("join file %s is damaged: it names this machine but for a few characters; copy it again, or remove it if the agent has enrolled", options.JoinFile)
	}
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && identity.Certificate != nil:
		if !missing {
			options.Log.Warn("ignoring the join file, since this agent has enrolled; it can be removed", "error", err)
		}
		return certs.Token{}, nil
	case missing:
		return token, fmt.Errorf("this agent has not enrolled, and there is no join file at %s; "+
			"Skein writes one on the instances that it creates, and `skein adopt` prints one for any other", options.JoinFile)
	case err != nil || token.ID == identity.UID:
		return token, err
	case identity.UID != "":
		options.Log.Info("the join file names another machine; starting afresh as that one", "was", identity.UID, "now", token.ID)
	}
	return token, become(store, token.ID, system.InstanceIDs())
}

// garbled reports whether a is b with a little damage. Two random UUIDs differ
// nearly everywhere, and taking one for another machine would throw the key away.
func garbled(a, b string) bool {
	const uuidLength = 36
	if len(a) < uuidLength || len(b) < uuidLength || a == b {
		return false
	}
	third := uuidLength / 3
	return a[:third] == b[:third] || a[len(a)-third:] == b[len(b)-third:]
}

func readToken(path string) (certs.Token, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return certs.Token{}, fmt.Errorf("read the join file: %w", err)
	}
	token, err := certs.ParseToken(data, certs.RoleAgent)
	if err == nil && token.ID == "" {
		err = errors.New("the join token names no machine")
	}
	if err != nil {
		return certs.Token{}, fmt.Errorf("join file %s: %w (the %s line is in the instance's user data, or in what `skein adopt` printed)", path, err, certs.JoinVariable)
	}
	return token, nil
}
