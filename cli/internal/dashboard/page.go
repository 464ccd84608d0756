package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// How often, in milliseconds, an open page asks whether it has changed.
const (
	fromMirror = 300
	fromAgent  = 2000
)

type request struct {
	*http.Request
	state *live.Snapshot
}

// may reports whether the user has at least a role. The servers decide; this only hides what they would refuse.
func may(user v1.User, least v1.Role) bool {
	roles := []v1.Role{v1.RoleViewer, v1.RolePlanner, v1.RoleOperator, v1.RoleAdmin}
	return slices.Index(roles, user.Role) >= slices.Index(roles, least)
}

type builder func(*request) (page, error)

type page struct {
	Title, Section string
	// Refresh is zero for a page that stays as it is.
	Refresh  int
	template string
	// Data is whatever the template takes.
	Data     any
	redirect string
	// status is zero for 200.
	status int
}

// refusal is an error with its own status and heading.
type refusal struct {
	status           int
	heading, message string
}

func (r refusal) Error() string { return r.message }

func notFound(message string) error { return refusal{http.StatusNotFound, "Not found", message} }

// frame is what surrounds every page.
type frame struct {
	page
	State    *live.Snapshot
	Admin    bool
	Troubles int
	Notice   string
	// Outdated says why the page may be old, and Version changes whenever the page may have.
	Outdated, Version string
}

func (d *Dashboard) page(build builder) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := d.mirror.Snapshot()
		old := outdated(s, time.Now())
		version := fmt.Sprintf("%d-%t", s.Version, old == "")
		if r.Header.Get("Skein-Seen") == version {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		p, status := answer(build, &request{r.WithContext(ctx), s})
		if p.redirect != "" {
			http.Redirect(w, r, d.signIn.root+p.redirect, http.StatusSeeOther)
			return
		}
		if r.Header.Get("Skein-Seen") != "" {
			status = http.StatusOK // An open page learns that its object is gone, which is no failure.
		}
		f := frame{page: p, State: s, Outdated: old, Version: version, Admin: may(s.User, v1.RoleAdmin), Notice: d.outcomes.peek(r.URL.Query().Get("done")).notice}
		if s.Loaded && !apierrors.IsUnauthorized(s.Err) {
			f.Troubles = len(s.Status.Trouble) + len(view.ClusterAlarms(s.Cluster))
		}
		var out bytes.Buffer
		err := errors.Join(d.templates.ExecuteTemplate(&out, "top", f), d.templates.ExecuteTemplate(&out, p.template, p.Data), d.templates.ExecuteTemplate(&out, "bottom", f))
		if err != nil {
			http.Error(w, "The page could not be drawn: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		_, _ = out.WriteTo(w) // The browser may have left.
	})
}

func answer(build builder, r *request) (page, int) {
	message := func(heading, text string, refresh int) page {
		return page{Title: heading, template: "message", Refresh: refresh, Data: []string{heading, text}}
	}
	switch s := r.state; {
	case apierrors.IsUnauthorized(s.Err):
		return message("Your access has ended", "The config file's token is expired, revoked, or from before a restore. An admin can issue another with `skein user add`. Then start `skein ui` again.", fromMirror), http.StatusForbidden
	case !s.Loaded && cmp.Or(s.Err, s.LoadErr) != nil:
		return message("The cluster cannot be read", cmp.Or(s.Err, s.LoadErr).Error()+". This page keeps trying.", fromMirror), http.StatusServiceUnavailable
	case !s.Loaded:
		return message("Reading the cluster…", "This page fills in by itself.", fromMirror), http.StatusOK
	}
	p, err := build(r)
	if missing, ok := errors.AsType[absent](err); ok {
		if p, known := gonePage(r.state, missing.ref); known && r.Method == http.MethodGet {
			return p, http.StatusOK
		}
		err = notFound(missing.Error())
	}
	if refused, ok := errors.AsType[refusal](err); ok && refused.status == http.StatusNotFound && r.Method == http.MethodGet {
		return message(refused.heading, refused.message, fromMirror), refused.status
	} else if ok {
		return message(refused.heading, refused.message, 0), refused.status
	} else if err != nil {
		return message("That did not work", err.Error(), 0), http.StatusBadGateway
	}
	return p, cmp.Or(p.status, http.StatusOK)
}

const pageSize = 100

// pager is the place of one page in a long list.
type pager struct {
	From, To, Total int
	Previous, Next  string
}

func paged[T any](list []T, u *url.URL) ([]T, pager) {
	query := u.Query()
	n, _ := strconv.Atoi(query.Get("page")) // Anything else is the first.
	last := max(1, (len(list)+pageSize-1)/pageSize)
	n = min(max(n, 1), last)
	p := pager{From: (n-1)*pageSize + 1, To: min(n*pageSize, len(list)), Total: len(list)}
	link := func(n int) string {
		query.Set("page", strconv.Itoa(n))
		return "?" + query.Encode()
	}
	if n > 1 {
		p.Previous = link(n - 1)
	}
	if n < last {
		p.Next = link(n + 1)
	}
	return list[p.From-1 : p.To], p
}

func first[T any](list []T, n int) []T { return list[:min(n, len(list))] }
