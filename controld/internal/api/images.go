package api

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/registry"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file looks up the images that a write names, before the write reaches the leader's loop.

var imagePath = field.NewPath("spec", "template", "spec", "app", "image")

// notLookedUp stands for a digest in a plan that may not ask for it.
const notLookedUp = "(not looked up)"

// withImages makes a change on a fork of a draft. It leaves in env the digests with which the change is to be made again.
func (s *Server) withImages(r *request, c change, before *state.Draft, env *admit.Env) (*state.Draft, admit.Outcome, error) {
	after := before.Fork()
	out, err := c(after, *env)
	lookups, unresolved := errors.AsType[admit.Unresolved](err)
	if !unresolved {
		return after, out, err
	}
	if env.Digests, err = s.lookUp(r, lookups); err != nil {
		return after, out, err
	}
	after = before.Fork()
	out, err = c(after, *env)
	return after, out, err
}

func (s *Server) lookUp(r *request, lookups []admit.Lookup) (map[admit.FleetImage]string, error) {
	digests, limit := map[admit.FleetImage]string{}, r.lookupLimit()
	r.imageNotes = map[v1.Ref]string{}
	note := func(l admit.Lookup, message string) {
		r.warn(message)
		r.imageNotes[l.Fleet] = message
	}
	var asked []admit.Lookup
	var questions []registry.Question
	for _, l := range lookups {
		if why := limit(&l); why != "" {
			digests[l.FleetImage] = cmp.Or(l.Had, notLookedUp)
			note(l, fmt.Sprintf("%s was not looked up, because %s; an operator's plan or apply checks it", l.Image, why))
			continue
		}
		asked, questions = append(asked, l), append(questions, registry.Question{Image: registry.Named(l.Image, l.PullSecret, l.Login), Had: l.Had})
	}
	answers := s.Registry.Resolve(r.Context(), questions)
	var mistakes refuse.Mistakes
	for i, l := range asked {
		answer := answers[questions[i]]
		if digests[l.FleetImage] = answer.Digest; answer.Refusal != "" {
			mistakes.Add(l.Item, field.Invalid(imagePath, field.OmitValueType{}, answer.Refusal))
		} else if answer.Warning != "" {
			note(l, answer.Warning)
		}
	}
	if len(mistakes) > 0 {
		return nil, mistakes
	}
	return digests, nil
}
