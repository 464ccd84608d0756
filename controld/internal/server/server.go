// Package server puts a running skein-controld together, and takes it apart.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/agents/exec"
	"github.com/skein-fleet/skein/controld/internal/agents/hub"
	"github.com/skein-fleet/skein/controld/internal/agents/liveness"
	"github.com/skein-fleet/skein/controld/internal/api"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/cluster/rotation"
	"github.com/skein-fleet/skein/controld/internal/guard/overload"
	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/linode/doctor"
	"github.com/skein-fleet/skein/controld/internal/notify/delivery"
	"github.com/skein-fleet/skein/controld/internal/notify/lookout"
	"github.com/skein-fleet/skein/controld/internal/prometheus/metrics"
	"github.com/skein-fleet/skein/controld/internal/prometheus/query"
	"github.com/skein-fleet/skein/controld/internal/registry"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/server/setup"
	"github.com/skein-fleet/skein/controld/internal/store/backup"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/service"
	"github.com/skein-fleet/skein/internal/version"
)

type server struct {
	config *config.Config
	log    *slog.Logger
	dir    *datadir.Dir
	store  *state.Store
	linode *linode.Client
	calls  metrics.Calls
	boot   *boot.Supplier
	node   *cluster.Node
	hub    *hub.Hub
	prober *liveness.Prober
}

// Run serves until ctx ends, and then stops cleanly. After an error the process
// must exit, since Raft may be left halted on a failed disk.
func Run(ctx context.Context, cfg *config.Config, log *slog.Logger) (err error) {
	s := &server{config: cfg, log: log, store: state.NewStore(), calls: metrics.NewCalls()}
	if s.dir, err = datadir.Open(cfg.DataDir); err != nil {
		return err
	}
	defer s.dir.Close()
	if s.linode, err = newLinode(cfg); err != nil {
		return err
	}
	images, err := registry.New(registry.Options{PlainHTTP: cfg.Registries.PlainHTTP, CAFile: cfg.Registries.CAFile, Simulated: cfg.Linode.URL != ""})
	if err != nil {
		return err
	}
	listeners, err := listen(cfg)
	if err != nil {
		return err
	}
	meter, handshakes := overload.NewMeter(cfg.Timing.Heartbeat.Std(), func(first bool) { s.prober.Starved(first) }), overload.NewHandshakes(listeners.agent)
	credentials := peer.NewCredentials(s.dir, cfg.Timing.Certificates.Std(), cfg.Advertise)
	network := peer.NewNetwork(listeners.raft, s.dir, credentials, s.removed, log)
	s.boot = boot.NewSupplier(cfg, s.dir, s.store)
	s.node, err = cluster.Start(cluster.Options{
		Dir: s.dir, Store: s.store, Network: network, Credentials: credentials, Self: cfg.Server(s.dir.Identity.ID), Log: log,
		NewLoop: s.newLoop, Agents: func() int { return s.hub.Count() }, Hints: func() []string { return s.prober.Hints() },
	})
	if err != nil {
		return err
	}
	files := bundles.NewDir(s.dir.Path(datadir.Bundles), s.dir.Key)
	blobs := bundles.NewReplicator(files, s.node)
	s.hub = hub.New(s.node, cfg, blobs, s.boot, meter)
	s.prober = liveness.NewProber(s.node, cfg, &s.hub.Unheard, s.hub, meter, handshakes)
	setup.Serve(s.node)
	backups, rotator := backup.NewSchedule(cfg, s.node, blobs), rotation.New(s.node, s.hub, files)
	token := doctor.NewTokenWatch(cfg.Name, s.linode.Do)
	watch := lookout.New(s.node, cfg.Timing.Heartbeat.Std(), token.Expiry)
	api := s.httpServer(credentials.ServerConfig(tls.NoClientCert, "h2", "http/1.1"), api.New(ctx, api.Options{
		Config: cfg, Node: s.node, Hub: s.hub, Tasks: exec.NewDispatcher(s.node, s.hub.TaskLink), Boot: s.boot, Blobs: blobs, Metrics: metrics.Handler(s.node, s.calls, token.Expiry, metrics.Pressure(meter, handshakes)...),
		Doctor: doctor.NewExaminer(cfg, s.node, s.boot.Packages, s.linode.Do), Token: token, Rotator: rotator, Registry: images,
	}))
	agents := s.httpServer(credentials.ServerConfig(tls.RequestClientCert, "http/1.1"), s.hub.Handler())
	agents.ReadTimeout, agents.WriteTimeout, agents.ConnState = 30*time.Second, 15*time.Minute, overload.Admit

	// The workers outlast ctx, to see requests in hand through the handover.
	working, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	var workers sync.WaitGroup
	duties := []cluster.Duty{
		backups.Run, rotator.Drive, s.prober.Inquire, query.Poller{Store: s.store, Heartbeat: cfg.Timing.Heartbeat.Std()}.Run, delivery.Courier{Store: s.store}.Run, watch.Run,
		registry.Watch{Client: images, Store: s.store, Heartbeat: cfg.Timing.Heartbeat.Std()}.Run,
	}
	workers.Go(func() { s.node.Run(working, duties...) })
	workers.Go(func() { s.boot.RetirePackages(working, s.node) })
	for _, run := range []func(context.Context){s.hub.Run, blobs.Run, meter.Run, overload.Thrift, s.prober.RunGossip, s.prober.Watch} {
		workers.Go(func() { run(working) })
	}
	go network.Serve()
	go api.Serve(tls.NewListener(listeners.api, api.TLSConfig)) //nolint:errcheck // It ends only when closed.
	go agents.Serve(handshakes.Listener(agents.TLSConfig))      //nolint:errcheck // Likewise.
	go func() {
		if warning := s.boot.Warning(); warning != "" {
			log.Warn(warning)
		}
	}()
	log.Info("started", "server", cfg.Name, "version", version.String(), "api", s.node.Self.Address(cfg.Ports.API))

	if err := s.supervise(ctx); err != nil {
		return err
	}
	s.handOver(working)
	grace, cancel := context.WithTimeout(working, 3*time.Second)
	defer cancel()
	agents.Close()
	if api.Shutdown(grace) != nil {
		api.Close()
	}
	stopWork()
	workers.Wait()
	network.Close()
	defer log.Info("stopped")
	return s.node.Close()
}

type listeners struct{ api, agent, raft net.Listener }

func listen(cfg *config.Config) (l listeners, err error) {
	for _, want := range []struct {
		name string
		port int
		into *net.Listener
	}{{"api", cfg.Ports.API, &l.api}, {"agent", cfg.Ports.Agent, &l.agent}, {"raft", cfg.Ports.Raft, &l.raft}} {
		address := cfg.Listen(want.port)
		if *want.into, err = net.Listen("tcp", address); errors.Is(err, syscall.EADDRINUSE) {
			return l, fmt.Errorf("%s is already in use; stop what is listening there, or change ports.%s", address, want.name)
		} else if err != nil {
			return l, fmt.Errorf("%w; check bind and ports.%s", err, want.name)
		}
	}
	return l, nil
}

func (s *server) httpServer(config *tls.Config, handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, TLSConfig: config, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		HTTP2:    &http.HTTP2Config{SendPingTimeout: time.Minute, WriteByteTimeout: 30 * time.Second},
	}
}

func (s *server) removed(id string) bool {
	c := state.ClusterOf(s.store.View())
	return c != nil && slices.Contains(c.Removed, id)
}

// supervise keeps systemd informed until ctx ends or the node fails.
func (s *server) supervise(ctx context.Context) error {
	supervisor := service.Ready()
	defer supervisor.Stopping()
	for {
		changed, loop, status := s.node.Changed(), s.node.Loop(), "no leader"
		if leader := state.Servers.Get(s.store.View(), s.node.LeaderID()); loop != nil {
			status = "leading"
		} else if leader != nil {
			status = "following " + leader.Title
		}
		supervisor.Show(fmt.Sprintf("%s, %d agents connected", status, s.hub.Count()))
		select {
		case <-ctx.Done():
			return nil
		case err := <-s.node.Failed():
			return err
		case <-changed:
		case <-time.After(5 * time.Second):
		case <-supervisor.Watchdog:
			// A leader whose loop is stuck would hold the fleet still while looking healthy.
			if loop := s.node.Loop(); loop == nil || time.Since(loop.SteppedAt()) < s.config.Timing.Heartbeat.Std()+30*time.Second {
				supervisor.Ping()
			}
		}
	}
}

// handOver spares the others an election.
func (s *server) handOver(ctx context.Context) {
	if s.node.Loop() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	next, err := cluster.Successor(s.node.Servers(ctx))
	if err != nil {
		return
	}
	if err := s.node.HandOver(ctx, next.ID); err != nil {
		s.log.Warn("stopping without a handover", "error", err)
		return
	}
	// With only one other server running, its election needs this one's vote.
	s.node.AwaitLeader(ctx, func(id string) bool { return id == next.ID })
	s.log.Info("handed over", "to", next.Name)
}
