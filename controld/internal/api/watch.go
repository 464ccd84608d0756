package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	defaultWatchTime = time.Hour
	// watchCheck is how often an idle watch makes sure that its server is not cut off.
	watchCheck = 3 * time.Second
)

type watcher struct {
	*request
	kind    string
	matches func(v1.Object) bool
	version uint64
	sent    bool
	err     error
}

func (s *Server) watch(r *request, kind string, matches func(v1.Object) bool) error {
	query := r.URL.Query()
	w := &watcher{request: r, kind: kind, matches: matches}
	if shows := r.scope().Filter(); shows != nil { // The feed holds everyone's changes.
		w.matches = func(o v1.Object) bool { return shows(s.Node.Store.View(), o) && matches(o) }
	}
	if query.Get("resourceVersionMatch") == string(metav1.ResourceVersionMatchExact) {
		return refuse.BadRequest("a watch takes only resourceVersionMatch=NotOlderThan")
	}
	w.version, _ = strconv.ParseUint(query.Get("resourceVersion"), 10, 64) // Without one, it is zero.
	ctx, cancel := context.WithTimeout(r.Context(), cmp.Or(time.Duration(r.watchSeconds())*time.Second, defaultWatchTime))
	defer cancel()

	r.w.Header().Set("Content-Type", "application/json")
	streamed := r.flag("sendInitialEvents")
	initial := streamed || w.version == 0 && query.Get("sendInitialEvents") == ""
	if initial || w.version == 0 {
		w.version = r.view.Version()
	}
	if initial {
		for _, o := range state.Objects(kind).List(r.view) {
			w.change(state.Change{Table: kind, New: o})
		}
		if streamed {
			w.bookmark(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		}
	}
	check, marked := time.NewTicker(watchCheck), w.version
	defer check.Stop()
	for {
		advanced := s.Node.Store.Advanced()
		if !w.catchUp(s) {
			return nil
		}
		select {
		case <-advanced:
		case <-check.C:
			if s.Node.LeaderID() == "" {
				return nil
			}
			if r.flag("allowWatchBookmarks") && marked != w.version {
				marked = w.version
				w.bookmark(nil)
			}
		case <-ctx.Done():
			return nil
		case <-s.stopping.Done():
			return nil
		}
	}
}

// catchUp sends what is new, and reports whether the watch goes on.
func (w *watcher) catchUp(s *Server) bool {
	changes, version, complete := s.feed.since(w.version)
	view := s.Node.Store.View()
	_, err := authenticate(view, w.Request)
	if err == nil && (!complete || w.version > view.Version()) {
		err = apierrors.NewResourceExpired("too old resource version; list again")
	}
	if err != nil {
		w.send("ERROR", statusOf(err))
		return false
	}
	for _, c := range changes {
		w.change(c)
	}
	w.version = version
	control := http.NewResponseController(w.w)
	flushed := control.Flush()
	return w.err == nil && flushed == nil && control.SetWriteDeadline(time.Time{}) == nil
}

func (w *watcher) change(c state.Change) {
	if c.Table != w.kind {
		return
	}
	old, _ := c.Old.(v1.Object)
	updated, _ := c.New.(v1.Object)
	switch was, is := old != nil && w.matches(old), updated != nil && w.matches(updated); {
	case was && is:
		w.send("MODIFIED", w.present(updated, !w.sent))
	case is:
		w.send("ADDED", w.present(updated, !w.sent))
	case was: // A client resumes from the version on the last object that it saw.
		gone := state.Copy(old)
		gone.SetResourceVersion(strconv.FormatUint(c.Version, 10))
		w.send("DELETED", w.present(gone, !w.sent))
	}
}

func (w *watcher) bookmark(annotations map[string]string) {
	mark := kinds.Of(w.kind).New()
	if e, ok := mark.(*v1.Event); ok && w.core {
		e.APIVersion = coreVersion
	}
	mark.SetResourceVersion(strconv.FormatUint(w.version, 10))
	mark.SetAnnotations(annotations)
	w.send("BOOKMARK", mark)
}

func (w *watcher) send(kind string, object any) {
	if w.err != nil {
		return
	}
	w.sent = true
	w.limitAnswer()
	w.err = json.NewEncoder(w.w).Encode(struct {
		Type   string `json:"type"`
		Object any    `json:"object"`
	}{kind, object})
}
