package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/backoff"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// ChangeType says what happened to a watched object.
type ChangeType string

// The types of Change.
const (
	Added    ChangeType = "ADDED"
	Modified ChangeType = "MODIFIED"
	Deleted  ChangeType = "DELETED"
	// Synced has no object. It follows the objects that existed when the watch began.
	Synced ChangeType = "SYNCED"
)

// Change is one step of a watch.
type Change[T v1.Object] struct {
	Type   ChangeType
	Object T
}

// Watch yields each selected object as Added, then Synced, then every change.
//
// It resumes on another server when one fails. If it has fallen too far
// behind, it lists again and yields the differences. After an error the caller
// may stop, or go on to have it try again; the error of a finished ctx is the last.
func (o Objects[T]) Watch(ctx context.Context, selector Selector) iter.Seq2[Change[T], error] {
	return func(yield func(Change[T], error) bool) {
		w := &watcher[T]{objects: o, selector: selector, yield: yield, known: map[string]T{}}
		for {
			err := w.follow(ctx)
			switch {
			case w.stopped:
				return
			case ctx.Err() != nil:
				yield(Change[T]{}, ctx.Err())
				return
			case apierrors.IsGone(err) || apierrors.IsResourceExpired(err):
				w.version = ""
			case err != nil && !yield(Change[T]{}, err):
				return
			}
			backoff.Sleep(ctx, retryPause) // the next round reports a finished ctx
		}
	}
}

type watcher[T v1.Object] struct {
	objects  Objects[T]
	selector Selector
	yield    func(Change[T], error) bool
	known    map[string]T
	// version is where to resume, or empty if a list is needed.
	version string
	synced  bool
	// stopped is set once the caller has had enough, after which nothing more is yielded.
	stopped bool
}

// follow reads one stream to its end. It returns nil if the stream merely broke.
func (w *watcher[T]) follow(ctx context.Context) error {
	if w.version == "" {
		if err := w.list(ctx); err != nil || w.stopped {
			return err
		}
	}
	r := w.objects.collection(http.MethodGet)
	r.stream = true
	w.selector.addTo(r.query)
	r.query.Set("watch", "true")
	r.query.Set("allowWatchBookmarks", "true")
	r.query.Set("resourceVersion", w.version)
	resp, err := w.objects.client.do(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var event struct {
		Type   ChangeType      `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	for dec := json.NewDecoder(resp.Body); !w.stopped && dec.Decode(&event) == nil; {
		if event.Type == "ERROR" {
			return w.streamError(resp.Request.URL.Host, event.Object)
		}
		object := w.objects.resource.New().(T)
		if err := json.Unmarshal(event.Object, object); err != nil {
			return fmt.Errorf("read a watch event: %w", err)
		}
		w.version = object.GetResourceVersion()
		if event.Type != "BOOKMARK" {
			w.emit(event.Type, object)
		}
	}
	return nil
}

func (w *watcher[T]) streamError(address string, data []byte) error {
	err := new(apierrors.StatusError)
	if jsonErr := json.Unmarshal(data, &err.ErrStatus); jsonErr != nil {
		return fmt.Errorf("read a watch error: %w", jsonErr)
	}
	if err.ErrStatus.Code == http.StatusServiceUnavailable || err.ErrStatus.Reason == metav1.StatusReasonServiceUnavailable {
		w.objects.client.servers.demote(address)
		return nil
	}
	return err
}

func (w *watcher[T]) list(ctx context.Context) error {
	list, err := w.objects.List(ctx, w.selector)
	if err != nil {
		return err
	}
	missing := maps.Clone(w.known)
	for _, object := range list.Items {
		old, existed := missing[object.GetName()]
		delete(missing, object.GetName())
		switch {
		case !existed:
			w.emit(Added, object)
		case old.GetUID() != object.GetUID():
			w.emit(Deleted, old)
			w.emit(Added, object)
		case old.GetResourceVersion() != object.GetResourceVersion():
			w.emit(Modified, object)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		w.emit(Deleted, missing[name])
	}
	w.version = list.ResourceVersion
	if !w.synced {
		w.synced = true
		w.stopped = w.stopped || !w.yield(Change[T]{Type: Synced}, nil)
	}
	return nil
}

func (w *watcher[T]) emit(change ChangeType, object T) {
	if change == Deleted {
		delete(w.known, object.GetName())
	} else {
		w.known[object.GetName()] = object
	}
	w.stopped = w.stopped || !w.yield(Change[T]{Type: change, Object: object}, nil)
}
