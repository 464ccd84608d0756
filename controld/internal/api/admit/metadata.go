package admit

import (
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const reservedPrefix = "skein.dev/"

// meta returns the live metadata with the labels and annotations of item i, and
// notes whether that changes anything.
func (a *application) meta(i int, written v1.Object) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Name: written.GetName(), UID: names.NewUID(a.Rand), CreationTimestamp: metav1.NewTime(a.Now)}
	a.Items[i].Action = v1.Created
	if old := a.Before[i]; old != nil {
		m = *metaOf(old)
		a.Items[i].Action = v1.Unchanged
	}
	labels, annotations := map[string]string{}, map[string]string{}
	for key, value := range written.GetLabels() {
		if labels[key] = value; strings.HasPrefix(key, reservedPrefix) && m.Labels[key] != value {
			a.errs.Add(i, field.Forbidden(field.NewPath("metadata", "labels").Key(key), "labels that start with "+reservedPrefix+" are Skein's own; remove it"))
		}
	}
	if a.mode == Declare {
		maps.Copy(annotations, m.Annotations)
	}
	maps.Copy(annotations, written.GetAnnotations())
	keepReserved(labels, m.Labels)
	keepReserved(annotations, m.Annotations)
	if _, secret := written.(*v1.Secret); secret {
		delete(annotations, validation.LastApplied)
	}
	a.changes(i, !maps.Equal(labels, m.Labels) || !maps.Equal(annotations, m.Annotations))
	m.Labels, m.Annotations = labels, annotations
	return m
}

func metaOf(o v1.Object) *metav1.ObjectMeta {
	return o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
}

func keepReserved(into, live map[string]string) {
	for key, value := range live {
		if strings.HasPrefix(key, reservedPrefix) {
			into[key] = value
		}
	}
}
