package api

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// ref names the object in the request's path. For a list, the name is empty.
func (r *request) ref() (v1.Ref, error) {
	resource, ok := v1.FindResource(r.PathValue("plural"))
	if !ok || resource.Plural != r.PathValue("plural") {
		return v1.Ref{}, errNoRoute
	}
	return v1.Ref{Kind: resource.Kind, Name: r.PathValue("name")}, nil
}

func (r *request) find(in state.Reader) (v1.Object, error) {
	ref, err := r.ref()
	if err != nil {
		return nil, err
	}
	return admit.Find(in, ref)
}

func (r *request) findOwner(in state.Reader) (v1.Owner, error) {
	o, err := r.find(in)
	owner, ok := o.(v1.Owner)
	if err == nil && !ok {
		err = errNoRoute
	}
	return owner, err
}

func get(r *request) error {
	if r.flag("watch") {
		return refuse.BadRequest("to watch one object, watch its list with fieldSelector=metadata.name=NAME")
	}
	if err := checkVersion(r.URL.Query(), r.view.Version()); err != nil {
		return err
	}
	o, err := r.find(r.view)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, r.present(o, true))
}

// redact takes out what this user may not read.
func (r *request) redact(o v1.Object) v1.Object {
	shown := admit.KindOf(v1.RefOf(o).Kind).Show(o, r.user.Role)
	if e, ok := shown.(*v1.Event); ok {
		return r.asKubectlKnowsIt(e)
	}
	return shown
}

func (s *Server) list(r *request) error {
	ref, err := r.ref()
	if err != nil {
		return err
	}
	matches, err := r.selector(ref.Kind)
	if err != nil {
		return err
	}
	if r.flag("watch") {
		return s.watch(r, ref.Kind, matches)
	}
	if err := checkVersion(r.URL.Query(), r.view.Version()); err != nil {
		return err
	}
	list := v1.List[v1.Object]{TypeMeta: v1.TypeOf(ref.Kind + "List"), Items: []v1.Object{}}
	if r.core {
		list.APIVersion = coreVersion
	}
	list.ResourceVersion = strconv.FormatUint(r.view.Version(), 10)
	for _, o := range state.Objects(ref.Kind).List(r.view) {
		if matches(o) {
			list.Items = append(list.Items, r.redact(o))
		}
	}
	if ref.Kind == v1.KindMachine || ref.Kind == v1.KindSlot {
		slices.SortFunc(list.Items, v1.ListOrder)
	}
	if r.wantsTable() {
		return reply(r, http.StatusOK, r.table(ref.Kind, list.ResourceVersion, list.Items...))
	}
	return reply(r, http.StatusOK, list)
}
