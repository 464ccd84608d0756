package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const objectsRoot = "/apis/" + v1.APIVersion + "/"

// Objects reads and writes the objects of one kind.
type Objects[T v1.Object] struct {
	client   *Client
	resource v1.Resource
	stale    bool
	dryRun   bool
}

// For returns the objects of type T, as in For[*v1.Machine](c). It panics if T
// is not one of the API's kinds.
func For[T v1.Object](c *Client) Objects[T] {
	for _, r := range v1.Resources() {
		if reflect.TypeOf(r.New()) == reflect.TypeFor[T]() {
			return Objects[T]{client: c, resource: r}
		}
	}
	panic(fmt.Sprintf("client.For: %v is not a kind; use Client.Kind", reflect.TypeFor[T]()))
}

// Kind returns the objects of a kind that is known only at run time.
func (c *Client) Kind(r v1.Resource) Objects[v1.Object] {
	return Objects[v1.Object]{client: c, resource: r}
}

// Stale returns a copy whose reads come from whatever a server has, even without quorum.
func (o Objects[T]) Stale() Objects[T] {
	o.stale = true
	return o
}

// DryRun returns a copy whose writes are checked and change nothing. Client.Preview also says what they would lead to.
func (o Objects[T]) DryRun() Objects[T] {
	o.dryRun = true
	return o
}

// Selector narrows a list or a watch. The zero value selects everything.
type Selector struct {
	// Labels is a label selector, such as "role=web,tier!=test".
	Labels string
	// Fields is a field selector, such as "status.phase=Running".
	Fields string
}

func (s Selector) addTo(query url.Values) {
	if s.Labels != "" {
		query.Set("labelSelector", s.Labels)
	}
	if s.Fields != "" {
		query.Set("fieldSelector", s.Fields)
	}
}

func (o Objects[T]) collection(method string) request {
	r := request{method: method, path: objectsRoot + o.resource.Plural, query: url.Values{}, level: o.resource.Level}
	if method == http.MethodGet && o.stale {
		r.query.Set("resourceVersion", "0")
	}
	if method != http.MethodGet && o.dryRun {
		r.query.Set("dryRun", metav1.DryRunAll)
	}
	return r
}

// item addresses an object, or the part of it that follows its name in the path.
func (o Objects[T]) item(method, name string, part ...string) request {
	r := o.collection(method)
	r.path += "/" + strings.Join(each.Map(append([]string{name}, part...), url.PathEscape), "/")
	return r
}

func (o Objects[T]) object(ctx context.Context, r request, in any) (T, error) {
	out := o.resource.New().(T)
	if err := o.client.call(ctx, r, in, out); err != nil {
		var none T
		return none, err
	}
	return out, nil
}

// Get returns one object.
func (o Objects[T]) Get(ctx context.Context, name string) (T, error) {
	return o.object(ctx, o.item(http.MethodGet, name), nil)
}

// List returns the selected objects.
func (o Objects[T]) List(ctx context.Context, selector Selector) (v1.List[T], error) {
	r := o.collection(http.MethodGet)
	selector.addTo(r.query)
	// T may be an interface, so the items are decoded into a slice of the kind's own type.
	items := reflect.New(reflect.SliceOf(reflect.TypeOf(o.resource.New())))
	wire := struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    any             `json:"items"`
	}{Items: items.Interface()}
	if err := o.client.call(ctx, r, nil, &wire); err != nil {
		return v1.List[T]{}, err
	}
	list := v1.List[T]{TypeMeta: v1.TypeOf(o.resource.Kind + "List"), ListMeta: wire.Metadata, Items: make([]T, items.Elem().Len())}
	for i := range list.Items {
		list.Items[i] = items.Elem().Index(i).Interface().(T)
		o.setKind(list.Items[i])
	}
	return list, nil
}

func (o Objects[T]) setKind(object T) {
	meta := v1.TypeOf(o.resource.Kind)
	object.GetObjectKind().SetGroupVersionKind(meta.GroupVersionKind())
}

// Create makes an object. It fills in the apiVersion and kind of its argument.
func (o Objects[T]) Create(ctx context.Context, object T) (T, error) {
	o.setKind(object)
	return o.object(ctx, o.collection(http.MethodPost), object)
}

// Update replaces an object. With a resourceVersion, it fails if the object has changed since.
func (o Objects[T]) Update(ctx context.Context, object T) (T, error) {
	o.setKind(object)
	return o.object(ctx, o.item(http.MethodPut, object.GetName()), object)
}

// Patch applies a JSON merge patch, given as any value that marshals to one.
func (o Objects[T]) Patch(ctx context.Context, name string, patch any) (T, error) {
	r := o.item(http.MethodPatch, name)
	r.contentType, r.repeatable = "application/merge-patch+json", true
	return o.object(ctx, r, patch)
}

// JSONPatch applies a list of RFC 6902 operations. Unlike a merge patch, it is not safe to repeat.
func (o Objects[T]) JSONPatch(ctx context.Context, name string, operations any) (T, error) {
	r := o.item(http.MethodPatch, name)
	r.contentType = "application/json-patch+json"
	return o.object(ctx, r, operations)
}

// DeleteOptions are the options of a delete.
type DeleteOptions struct {
	// Force skips drains, hooks and protection.
	Force bool
}

// Delete starts to delete an object. An owner or machine stays until its instances are gone.
func (o Objects[T]) Delete(ctx context.Context, name string, options DeleteOptions) error {
	r := o.item(http.MethodDelete, name)
	r.repeatable = true
	if options.Force {
		r.query.Set("force", "true")
	}
	return o.client.call(ctx, r, nil, nil)
}

// GetScale returns the size of a pool, deployment or set.
func (o Objects[T]) GetScale(ctx context.Context, name string) (v1.Scale, error) {
	return fetch[v1.Scale](ctx, o.client, o.item(http.MethodGet, name, "scale"), nil)
}

// Scale sets the size of a pool, deployment or set.
func (o Objects[T]) Scale(ctx context.Context, name string, replicas int32) (v1.Scale, error) {
	r := o.item(http.MethodPatch, name, "scale")
	r.contentType, r.repeatable = "application/merge-patch+json", true
	return fetch[v1.Scale](ctx, o.client, r, map[string]v1.ScaleSpec{"spec": {Replicas: replicas}})
}

// Revisions returns the history of a pool, deployment or set, oldest first.
func (o Objects[T]) Revisions(ctx context.Context, name string) ([]v1.Revision, error) {
	return fetchItems[v1.Revision](ctx, o.client, o.item(http.MethodGet, name, "revisions"))
}

// Act posts an action to an owner or a machine.
func (o Objects[T]) Act(ctx context.Context, name string, action v1.Action, options v1.ActionRequest) (v1.ActionResult, error) {
	r := o.item(http.MethodPost, name, string(action))
	r.slow = action == v1.ActionAdopt
	return fetch[v1.ActionResult](ctx, o.client, r, options)
}

func fetchItems[T any](ctx context.Context, c *Client, r request) ([]T, error) {
	list, err := fetch[v1.Items[T]](ctx, c, r, nil)
	return list.Items, err
}
