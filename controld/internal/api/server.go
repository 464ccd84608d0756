// Package api owns the operator's API: who may call what, its Kubernetes
// shape, and getting each write to the leader.
package api

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/agents/exec"
	"github.com/skein-fleet/skein/controld/internal/agents/hub"
	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/rotation"
	"github.com/skein-fleet/skein/controld/internal/guard/ratelimit"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/doctor"
	"github.com/skein-fleet/skein/controld/internal/registry"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Options are the parts of the server that the API draws on.
type Options struct {
	Config   *config.Config
	Node     *cluster.Node
	Hub      *hub.Hub
	Tasks    *exec.Dispatcher
	Boot     *boot.Supplier
	Blobs    *bundles.Replicator
	Metrics  func(state.View) http.Handler
	Doctor   *doctor.Examiner
	Token    *doctor.TokenWatch
	Rotator  *rotation.Rotator
	Registry *registry.Client
}

// Server serves the API.
type Server struct {
	Options
	feed    *feed
	catalog catalog
	// probes counts calls to /readyz, which cost a round of the quorum and need no credential.
	users, strangers, probes *ratelimit.Limiter
	recordBlob               func(context.Context, upload) (struct{}, error)
	recordExec               func(context.Context, execAudit) (struct{}, error)
	commands                 *semaphore.Weighted
	// stopping ends watches, so that their clients move to another server.
	stopping context.Context
}

// The rate of requests from each user, and of failed ones from each address.
const (
	userRate, userBurst         = 500, 1000
	strangerRate, strangerBurst = 5, 50
)

var errTooMany = apierrors.NewTooManyRequests("too many requests; slow down", 1)

// clientTimeout is how long a client has to send a body or to take an answer.
const clientTimeout = 30 * time.Second

// New returns the API's handler. Watches end when stopping does.
func New(stopping context.Context, opts Options) http.Handler {
	s := &Server{
		Options: opts, feed: newFeed(opts.Node.Store), stopping: stopping,
		users: ratelimit.New(userRate, userBurst), strangers: ratelimit.New(strangerRate, strangerBurst), probes: ratelimit.New(userRate, userBurst),
	}
	s.recordBlob = cluster.LeaderCall(opts.Node, "/record-bundle", s.recordUpload)
	s.recordExec, s.commands = cluster.LeaderCall(opts.Node, "/record-exec", auditExec), semaphore.NewWeighted(maxCommands)
	public, forwarded := http.NewServeMux(), http.NewServeMux()
	for _, rt := range s.routes() {
		public.HandleFunc(rt.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, rt, s.front) })
		if rt.place == onLeader {
			forwarded.HandleFunc(rt.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, rt, s.forwarded) })
		}
	}
	opts.Node.Network.Mux.Handle(forwardPrefix+"/", http.StripPrefix(forwardPrefix, forwarded))
	return public
}

// request is one call to the API.
type request struct {
	*http.Request
	w    http.ResponseWriter
	user *state.User
	// view is the state that the user was checked against, less what is outside their scope.
	view state.View
	// current is false if no quorum confirmed the view.
	current bool
	// body and loop are set for routes that run on the leader.
	body []byte
	loop *leader.Loop
	// behind names the servers that keep the cluster's level down.
	behind func() []string
	// core is set if Events are asked for as Kubernetes' own.
	core bool
	// dryRunInBody is set for a delete whose options ask for a dry run.
	dryRunInBody bool
	// effect is set once a dry run has been made.
	effect *v1.Effect
	// env gives what a write is judged in. Only a function that runs in the leader's loop may call it.
	env func() admit.Env
	// maxDeletes is an apply's limit, if it has one.
	maxDeletes *int
	// tried is true for an apply, which has passed on a private draft before it is made. Foresight is what it was found to lead to, if that was asked.
	tried     bool
	foresight *preview.Foresight
	// message is what the user said of their change.
	message string
	// uncompared names the Secrets whose values a planner's plan counts as changed.
	uncompared []string
	// imageNotes say why a fleet's digest is not a fresh answer of its registry.
	imageNotes map[v1.Ref]string
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, rt route, via func(*request, route) error) {
	req := &request{Request: r, w: w, behind: s.Node.Behind}
	if r.ContentLength != 0 {
		// net/http waits for the rest of a body even after a refusal.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(clientTimeout))
	}
	if err := via(req, rt); err != nil {
		req.fail(err)
	}
}

func (s *Server) front(r *request, rt route) (err error) {
	if rt.role == anyone {
		return rt.handle(r)
	}
	r.view = s.Node.Store.View()
	// A stranger's request is counted before it costs a round of the quorum.
	user, unknown := authenticate(r.view, r.Request)
	if unknown != nil && !s.strangers.Allow(ratelimit.Host(r.Request)) || unknown == nil && !s.users.Allow(user.Name) {
		return errTooMany
	}
	if r.Header.Get("Authorization") == "" {
		return unknown
	}
	if err := s.sync(r, rt); err != nil {
		return err
	}
	if r.user, err = authorise(r.view, r.Request, rt.role); err != nil {
		return err
	}
	addresses := each.Map(state.Servers.List(r.view), func(s *state.Server) string { return s.Address(s.Ports.API) })
	r.w.Header().Set(v1.HeaderServers, strings.Join(addresses, ","))
	if err := cmp.Or(refuseImpersonation(r.Request), checkQuery(r.Request)); err != nil {
		return err
	}
	if rt.place != onLeader {
		return r.run(rt)
	}
	if err := cmp.Or(r.checkLevel(rt), r.readBody(rt)); err != nil { // An older leader would not know the route.
		return err
	}
	return s.Node.OnLeader(r.Context(), func(loop *leader.Loop) error { return s.lead(r, rt, loop) }, func(ctx context.Context, id string) error {
		return s.forward(ctx, r, id)
	})
}

// sync brings the request's view up to date. Routes that must work without a
// quorum wait only briefly for one.
func (s *Server) sync(r *request, rt route) error {
	ctx := r.Context()
	lenient := rt.place == evenAlone || rt.place == anyServer && r.Method == http.MethodGet && r.URL.Query().Get("resourceVersion") == "0"
	if lenient {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	view, err := s.Node.Sync(ctx)
	if err == nil {
		r.view, r.current = view, true
	} else if !lenient || state.ClusterOf(r.view) == nil {
		return cluster.ErrNoQuorum
	}
	return nil
}

func (s *Server) lead(r *request, rt route, loop *leader.Loop) error {
	r.loop, r.view = loop, s.Node.Store.View()
	r.env = func() admit.Env {
		env := s.env()
		env.World = loop.World()
		return env
	}
	r.w.Header().Del("Warning") // From an earlier try.
	return r.run(rt)
}

func (s *Server) env() admit.Env {
	settings := s.Config.Settings()
	settings.Agents = s.Boot.Offer
	return admit.Env{Settings: settings, Now: time.Now(), Rand: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))}
}

// update commits a write, after checking the user against the very state that it
// changes. Edit records what it did with audit.
func (r *request) update(edit func(*state.Draft) error) error {
	return r.loop.Update(r.Context(), func(d *state.Draft) error {
		if _, err := authenticate(d, r.Request); err != nil {
			return err
		}
		if err := r.confirmed(d, edit); err != nil {
			return err
		}
		sign(d, r.user.Name, r.message)
		return nil
	})
}
