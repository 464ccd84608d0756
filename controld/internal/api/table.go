package api

import (
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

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
		ColumnDefinitions: kinds.Columns(kind), Rows: []metav1.TableRow{},
	}
	include := metav1.IncludeObjectPolicy(r.URL.Query().Get("includeObject"))
	for _, o := range objects {
		o = r.redact(o)
		row := metav1.TableRow{Object: runtime.RawExtension{Raw: rowObject(o, include)}}
		row.Cells = each.Map(kinds.Row(o, time.Now()), func(cell string) any { return cell })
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
