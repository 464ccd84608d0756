package api

import (
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	sigsjson "sigs.k8s.io/json"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func scaleOf(o v1.Owner) v1.Scale {
	return v1.Scale{
		TypeMeta:   metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: "Scale"},
		ObjectMeta: metav1.ObjectMeta{Name: o.GetName(), UID: o.GetUID(), ResourceVersion: o.GetResourceVersion(), Generation: o.GetGeneration(), CreationTimestamp: o.GetCreationTimestamp()},
		Spec:       v1.ScaleSpec{Replicas: *o.SetSpec().Replicas},
		Status:     v1.ScaleStatus{Replicas: o.OwnerStatus().Replicas, Selector: names.OwnerLabel(v1.RefOf(o).Kind) + "=" + o.GetName()},
	}
}

func getScale(r *request) error {
	owner, err := r.findOwner(r.view)
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, scaleOf(owner))
}

func autoscaled(r *request) error {
	fleets := slices.DeleteFunc(slices.Clone(r.loop.Autoscaled()), func(f v1.FleetAutoscale) bool { return state.OwnerOf(r.view, f.Ref) == nil })
	return reply(r, http.StatusOK, v1.Items[v1.FleetAutoscale]{Items: fleets})
}

func (s *Server) scale(r *request) error {
	ref, err := r.ref()
	if err != nil {
		return err
	}
	o, err := s.writeOne(r, ref, func(d *state.Draft) (v1.Object, error) {
		live, err := r.findOwner(d)
		if err != nil {
			return nil, err
		}
		if err := admit.MayScale(live); err != nil {
			return nil, err
		}
		data := r.body
		if r.Method == http.MethodPatch {
			if data, err = patched(r, scaleOf(live)); err != nil {
				return nil, err
			}
		}
		wanted, err := readScale(data)
		if err != nil {
			return nil, apierrors.NewBadRequest(`expected a Scale, such as {"spec": {"replicas": 3}}: ` + text.Line(err.Error(), 300))
		}
		if wanted.Spec.Replicas < 0 {
			return nil, refuse.Mistakes{{Err: field.Invalid(field.NewPath("spec", "replicas"), wanted.Spec.Replicas, "must not be negative")}}
		}
		owner := state.CopyOwner(live)
		owner.SetSpec().Replicas = &wanted.Spec.Replicas
		return owner, stillIs(live, wanted.ResourceVersion, wanted.UID)
	})
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, scaleOf(o.(v1.Owner)))
}

// readScale is strict because Kubernetes clients leave out a zero: read loosely,
// a misspelt or empty body would scale a fleet to nothing.
func readScale(data []byte) (v1.Scale, error) {
	var body struct {
		v1.Scale
		Spec *v1.ScaleSpec `json:"spec"`
	}
	strict, err := sigsjson.UnmarshalStrict(data, &body)
	if err = errors.Join(append(strict, err)...); err != nil {
		return v1.Scale{}, err
	}
	if body.Spec == nil {
		return v1.Scale{}, errors.New("spec is missing")
	}
	body.Scale.Spec = *body.Spec
	return body.Scale, nil
}
