package api

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// read is admit.Read, and also refuses what the user's scope or the cluster's level rules out.
func (r *request) read(data []byte) (v1.Object, field.ErrorList) {
	o, warnings, errs := admit.Read(data)
	r.warn(warnings...)
	if o != nil && len(errs) > 0 {
		if stored := state.Objects(v1.RefOf(o).Kind).Get(r.view, o.GetName()); stored != nil {
			errs = validation.ExcuseStored(errs, o, stored)
		}
	}
	if len(errs) == 0 {
		errs = r.scope().Claim(r.view.Within(nil), o)
	}
	if len(errs) > 0 {
		return o, errs
	}
	if len(o.GetFinalizers()) > 0 {
		r.warn("metadata.finalizers is ignored; to hold a machine's delete, use a hook annotation or `skein protect`")
	}
	at := state.LevelOf(r.view)
	if kind := v1.RefOf(o).Kind; state.Objects(kind).Level() > at {
		return o, field.ErrorList{field.Forbidden(field.NewPath("kind"), "a "+kind+" "+level.Advice(r.behind()))}
	}
	for _, path := range level.Beyond(o, at) {
		if !strings.HasPrefix(path, "status.") { // No write takes it from the manifest.
			errs = append(errs, field.Forbidden(field.NewPath(path), "this field "+level.Advice(r.behind())))
		}
	}
	return o, errs
}

func (r *request) checkLevel(rt route) error {
	if rt.level > state.LevelOf(r.view) {
		return r.tooEarly("this request")
	}
	return nil
}

// tooEarly refuses a request for the first of some things that the cluster's level lacks.
func (r *request) tooEarly(things ...string) error {
	if len(things) == 0 {
		return nil
	}
	return refuse.Conflict("%s %s", things[0], level.Advice(r.behind()))
}

// whole makes an edit within the user's scope, and fails if the cluster's level cannot store
// all of it. An edit that can do without a newer field passes its record through state.Fit first.
func (r *request) whole(d *state.Draft, edit func(*state.Draft) error) error {
	confine := r.scope().Confine
	if r.tried {
		confine = r.scope().ConfineTried
	}
	if err := confine(d, edit); err != nil {
		return err
	}
	return r.tooEarly(d.Dropped()...)
}
