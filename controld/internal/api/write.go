package api

import (
	"cmp"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// readObject reads the object that the path names, or one of its kind if it has no name.
func readObject(r *request, want v1.Ref, data []byte) (v1.Object, error) {
	o, errs := r.read(data)
	if len(errs) > 0 {
		var mistakes refuse.Mistakes
		if mistakes.Add(0, errs...); o != nil {
			want.Name = text.Line(o.GetName(), 100)
		}
		return nil, mistakes.Status(want)
	}
	if got := v1.RefOf(o); got.Kind != want.Kind || want.Name != "" && got.Name != want.Name {
		return nil, apierrors.NewBadRequest("the body holds " + got.String() + ", which is not what the path names")
	}
	return o, nil
}

// writeOne stores the object that build makes from the state.
func (s *Server) writeOne(r *request, ref v1.Ref, build func(*state.Draft) (v1.Object, error)) (v1.Object, error) {
	out, err := s.write(r, func(d *state.Draft, env admit.Env) (admit.Outcome, error) {
		o, err := build(d)
		if err != nil {
			return admit.Outcome{}, err
		}
		return admit.Apply(d, env, []v1.Object{o}, admit.Edit)
	})
	if mistakes, ok := errors.AsType[refuse.Mistakes](err); ok {
		return nil, mistakes.Status(ref)
	} else if err != nil {
		return nil, err
	}
	return out.After[0], nil
}

func refuseExisting(in state.Reader, ref v1.Ref) error {
	if state.Objects(ref.Kind).Get(in, ref.Name) == nil {
		return nil
	}
	return refuse.With(http.StatusConflict, metav1.StatusReasonAlreadyExists, "%s already exists", ref)
}

func (s *Server) create(r *request) error {
	ref, err := r.ref()
	if err != nil {
		return err
	}
	o, err := readObject(r, ref, r.body)
	if err != nil {
		return err
	}
	if o, err = s.writeOne(r, v1.RefOf(o), func(d *state.Draft) (v1.Object, error) { return o, refuseExisting(d, v1.RefOf(o)) }); err != nil {
		return err
	}
	return reply(r, http.StatusCreated, r.redact(o))
}

// stillIs refuses a write that was made from another version of the object.
func stillIs(live v1.Object, version string, uid types.UID) error {
	if version != "" && version != live.GetResourceVersion() || uid != "" && uid != live.GetUID() {
		return refuse.Conflict("%s has changed since resourceVersion %.20s; read it again and retry", v1.RefOf(live), version)
	}
	return nil
}

func (s *Server) replace(r *request) error {
	return s.edit(r, func(v1.Object) ([]byte, error) { return r.body, nil })
}

func (s *Server) edit(r *request, newJSON func(live v1.Object) ([]byte, error)) error {
	ref, err := r.ref()
	if err != nil {
		return err
	}
	o, err := s.writeOne(r, ref, func(d *state.Draft) (v1.Object, error) {
		live, err := admit.Find(d, ref)
		if err != nil {
			return nil, err
		}
		data, err := newJSON(live)
		if err != nil {
			return nil, err
		}
		o, err := readObject(r, ref, data)
		if err != nil {
			return nil, err
		}
		return o, stillIs(live, o.GetResourceVersion(), o.GetUID())
	})
	if err != nil {
		return err
	}
	return reply(r, http.StatusOK, r.redact(o))
}

// perform commits an edit, or only tries it if the request is a dry run, and answers with what the edit returns.
func (s *Server) perform(r *request, code int, edit func(*state.Draft, admit.Env) (answer any, err error)) (err error) {
	var answer any
	run := func(d *state.Draft, env admit.Env) (err error) {
		answer, err = edit(d, env)
		return err
	}
	if r.dryRun() {
		err = s.tryOut(r, run)
	} else {
		err = r.update(func(d *state.Draft) error { return run(d, r.env()) })
	}
	if err != nil {
		return err
	}
	if result, ok := answer.(v1.ActionResult); ok && r.effect != nil {
		r.effect.Notes = append(r.effect.Notes, each.Map(result.Skipped, func(why string) string { return "this skips " + why })...)
		if result.Run != "" {
			r.effect.Notes = append(r.effect.Notes, "this runs the job's command, as soon as a machine can take it")
		}
	}
	return reply(r, code, answer)
}

func (s *Server) delete(r *request) error {
	options, err := decode[metav1.DeleteOptions](r)
	if err != nil {
		return err
	}
	asked, err := readDeletion(r.URL.Query(), options)
	if err != nil {
		return err
	}
	force := r.flag("force")
	r.dryRunInBody = asked.dryRun
	return s.perform(r, http.StatusOK, func(d *state.Draft, env admit.Env) (any, error) {
		o, err := r.find(d)
		if err != nil {
			return nil, err
		}
		ref, what := v1.RefOf(o), "deleted "
		if err := asked.allows(o); err != nil {
			return nil, err
		} else if err := admit.Delete(d, env, o, force); err != nil || len(d.Changes()) == 0 {
			return r.redact(o), err
		}
		if force {
			what = "forced the delete of "
		}
		audit(d, r.user.Name, ref, what+ref.String())
		return r.redact(cmp.Or(state.Objects(ref.Kind).Get(d, ref.Name), o)), nil
	})
}
