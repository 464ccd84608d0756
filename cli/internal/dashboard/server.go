// Package dashboard serves `skein ui`: pages rendered from a live.Mirror, and
// day-two actions sent through pkg/client with the user's own rights.
//
// Every page works without script. The script asks for the page again and
// lays the differences over it.
package dashboard

import (
	"context"
	"embed"
	"errors"
	"html/template"
	"net"
	"net/http"
	"time"

	"github.com/skein-fleet/skein/cli/internal/live"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

//go:embed assets templates
var files embed.FS

// callTimeout bounds a page's own calls to the cluster.
const callTimeout = 15 * time.Second

// Dashboard is an http.Handler for one loopback port.
type Dashboard struct {
	http.Handler
	client    *client.Client
	mirror    *live.Mirror
	signIn    *signIn
	templates *template.Template
	revisions memo[[]v1.Revision]
	runs      memo[[]v1.Run]
	budgets   memo[[]budget]
	outcomes  memo[outcome]
}

// New returns a dashboard. Each time its link is used, it gives signedIn the next.
func New(c *client.Client, mirror *live.Mirror, port int, signedIn func(next string)) *Dashboard {
	d := &Dashboard{client: c, mirror: mirror, signIn: newSignIn(port, signedIn)}
	d.templates = parseTemplates(d.signIn.root)
	mux := http.NewServeMux()
	for pattern, build := range map[string]builder{
		"GET /{$}":                     d.overview,
		"GET /machines":                d.machines,
		"GET /jobs":                    d.jobs,
		"GET /{kind}/{name}/runs/{id}": d.output,
		"GET /events":                  d.events,
		"GET /cluster":                 d.cluster,
		"GET /banners":                 banners,
		"GET /strays":                  d.strays,
		"GET /audit":                   d.audit,
		"GET /{kind}/{name}":           d.object,
		"GET /machine/{name}/logs":     d.logs,
		"GET /{kind}/{name}/do/{do}":   d.confirm,
		"GET /":                        func(*request) (page, error) { return page{}, notFound("There is no such page.") },
	} {
		mux.Handle(pattern, d.page(build))
	}
	mux.Handle("POST /{kind}/{name}/do/{do}", d.page(d.perform))
	mux.HandleFunc("GET /assets/{file}", serveAsset)
	mux.HandleFunc("GET /assets/idiomorph/{file}", serveAsset)
	d.Handler = d.signIn.guard(mux)
	return d
}

// serveAsset lets the browser keep a file, since each run has its own addresses.
func serveAsset(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "private, max-age=86400")
	http.FileServerFS(files).ServeHTTP(w, r)
}

// Link returns the address that lets one browser in.
func (d *Dashboard) Link() string { return d.signIn.link(d.signIn.root) }

// LinkForCommandLine is Link without the dashboard's path, since every user of a computer can read its command lines.
func (d *Dashboard) LinkForCommandLine() string { return d.signIn.link("") }

// Serve answers until ctx ends.
func (d *Dashboard) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: d, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
