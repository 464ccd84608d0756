package apiserver

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skein-fleet/skein/controld/internal/admit"
	"github.com/skein-fleet/skein/controld/internal/state"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// ref names the object in the request's path. For a list, the name is empty.
func (r *request) ref() (v1.Ref, error) {
	resource, ok := v1.FindResource(r.PathValue("plural"))
	if !ok || resource.Plural != r.PathValue("plural") || shown[resource.Kind] == nil {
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
		return badOption("to watch one object, watch its list with fieldSelector=metadata.name=NAME")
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

// present returns an object as this user may see it, in the form that they asked for.
func (r *request) present(o v1.Object, columns bool) any {
	if r.wantsTable() {
		t := r.table(v1.RefOf(o).Kind, o.GetResourceVersion(), o)
		if !columns {
			t.ColumnDefinitions = nil
		}
		return t
	}
	return r.redact(o)
}

func (r *request) wantsTable() bool { return strings.Contains(r.Header.Get("Accept"), "as=Table") }

func (r *request) table(kind, version string, objects ...v1.Object) *metav1.Table {
	t := &metav1.Table{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "Table"}, ListMeta: metav1.ListMeta{ResourceVersion: version},
		ColumnDefinitions: table.Columns(kind), Rows: []metav1.TableRow{},
	}
	include := metav1.IncludeObjectPolicy(r.URL.Query().Get("includeObject"))
	for _, o := range objects {
		row := metav1.TableRow{Object: runtime.RawExtension{Raw: rowObject(r.redact(o), include)}}
		for _, cell := range table.Row(o, time.Now()) {
			row.Cells = append(row.Cells, cell)
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// rowObject is what a table's row holds beside its cells. API types always marshal.
func rowObject(o v1.Object, include metav1.IncludeObjectPolicy) (raw []byte) {
	switch include {
	case metav1.IncludeNone:
	case metav1.IncludeMetadata:
		raw, _ = json.Marshal(metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
			ObjectMeta: *o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta),
		})
	default:
		raw, _ = json.Marshal(o)
	}
	return raw
}

// maxRequirements bounds a selector, which is tried on every object.
const maxRequirements = 100

func fieldsOf(o v1.Object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName()}
	switch o := o.(type) {
	case *v1.Machine:
		set["status.phase"] = string(o.Status.Phase)
	case *v1.Event:
		set["involvedObject.kind"], set["involvedObject.name"] = o.InvolvedObject.Kind, o.InvolvedObject.Name
	}
	return set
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
		return nil, badOption("the selectors may have at most %d requirements", maxRequirements)
	}
	resource, _ := v1.FindResource(kind)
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

func revisions(r *request) error {
	owner, err := r.findOwner(r.view)
	if err != nil {
		return err
	}
	h := state.HistoryOf(r.view, state.FleetOf(owner))
	var list v1.Items[v1.Revision]
	for i := range h.Revisions {
		rev := &h.Revisions[i]
		entry := v1.Revision{Number: rev.Number, CreatedAt: metav1.NewTime(rev.CreatedAt), Current: rev == h.Current(), Completed: rev.Completed, Failed: rev.Failed, Note: rev.Note, Changes: rev.Changes}
		entry.User, entry.Message = rev.User, rev.Message
		list.Items = append(list.Items, entry)
	}
	return reply(r, http.StatusOK, list)
}

func (s *Server) logs(r *request) error { return s.askAgent(r, r.PathValue("name"), "") }

func (s *Server) diff(r *request) error {
	run, err := admit.Find(r.view, v1.Ref{Kind: v1.KindConfigRun, Name: r.PathValue("name")})
	if err != nil {
		return err
	}
	return s.askAgent(r, r.URL.Query().Get("machine"), string(run.GetUID()))
}

func (s *Server) askAgent(r *request, machine, run string) error {
	m, err := admit.Find(r.view, v1.Ref{Kind: v1.KindMachine, Name: machine})
	if err != nil {
		return err
	}
	answer, err := s.Hub.Ask(r.Context(), string(m.GetUID()), run)
	if err != nil {
		return admit.Conflict("%s: %v; see `skein describe %[1]s`", v1.RefOf(m), err)
	}
	return reply(r, http.StatusOK, v1.Output{Machine: machine, Text: answer})
}
