package api

import (
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/kinds"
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

// maxRequirements bounds a selector, which is tried on every object.
const maxRequirements = 100

func fieldsOf(o v1.Object) fields.Set {
	set := fields.Set{}
	if own := admit.KindOf(v1.RefOf(o).Kind).Fields; own != nil {
		set = own(o)
	}
	set["metadata.name"] = o.GetName()
	return set
}

// redact takes out what this user may not read.
func (r *request) redact(o v1.Object) v1.Object {
	return admit.KindOf(v1.RefOf(o).Kind).Show(o, r.user.Role)
}

func (r *request) selector(kind string) (func(v1.Object) bool, error) {
	query := r.URL.Query()
	byLabel, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest("labelSelector: " + err.Error())
	}
	byField, err := fields.ParseSelector(query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest("fieldSelector: " + err.Error())
	}
	if byLabels, _ := byLabel.Requirements(); len(byLabels)+len(byField.Requirements()) > maxRequirements {
		return nil, refuse.BadRequest("the selectors may have at most %d requirements", maxRequirements)
	}
	resource := kinds.Of(kind)
	for _, requirement := range byField.Requirements() {
		if !fieldsOf(resource.New()).Has(requirement.Field) {
			return nil, apierrors.NewBadRequest("fieldSelector: " + resource.Plural + " cannot be selected by " + strconv.Quote(requirement.Field))
		}
	}
	return func(o v1.Object) bool {
		return byLabel.Matches(labels.Set(o.GetLabels())) && (byField.Empty() || byField.Matches(fieldsOf(o)))
	}, nil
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
	list.ResourceVersion = strconv.FormatUint(r.view.Version(), 10)
	for _, o := range state.Objects(ref.Kind).List(r.view) {
		if matches(o) {
			list.Items = append(list.Items, r.redact(o))
		}
	}
	if r.wantsTable() {
		return reply(r, http.StatusOK, r.table(ref.Kind, list.ResourceVersion, list.Items...))
	}
	return reply(r, http.StatusOK, list)
}
