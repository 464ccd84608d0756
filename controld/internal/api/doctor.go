package api

import (
	"net/http"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/linode/doctor"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// doctor examines the cluster as it would be after an apply, which may be empty.
func (s *Server) doctor(r *request, c change) error {
	env := s.env()
	env.DryRun = true
	after, out, err := s.withImages(r, c, s.draft(r), &env)
	if err != nil {
		return err
	}
	var wants []doctor.Want
	want := func(o v1.Object, value *v1.Linode) {
		w := doctor.Want{Ref: v1.RefOf(o), Value: value}
		w.UserDataWarning, w.UserDataErr = s.Boot.CheckUserData(string(names.NewUID(env.Rand)), value.UserData)
		wants = append(wants, w)
	}
	for _, o := range out.After {
		if class, ok := o.(*v1.MachineClass); ok {
			want(class, classAlone(class))
		}
	}
	for _, owner := range state.Fleets(after) {
		for _, target := range admit.Targets(after, v1.RefOf(owner)) {
			want(owner, target.Value())
		}
	}
	return reply(r, http.StatusOK, doctor.Diagnose(s.Doctor.Examine(r.Context(), after, wants, r.current)))
}
