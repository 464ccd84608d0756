package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var actions = []v1.Action{
	v1.ActionPause, v1.ActionResume, v1.ActionRestart, v1.ActionUndo, v1.ActionConverge,
	v1.ActionRelease, v1.ActionReplace, v1.ActionStandby, v1.ActionActivate, v1.ActionReboot, v1.ActionUpgradeAgents, v1.ActionRun,
}

func (s *Server) act(r *request) error {
	options, err := decode[v1.ActionRequest](r)
	if err != nil {
		return err
	}
	action := v1.Action(r.PathValue("action"))
	if action == v1.ActionAdopt {
		return s.adopt(r, options.InstanceID)
	} else if action == v1.ActionTest {
		return s.testNotifier(r)
	} else if !slices.Contains(actions, action) {
		return errNoRoute
	}
	return s.perform(r, http.StatusOK, func(d *state.Draft, env admit.Env) (any, error) {
		target, err := r.find(d)
		if err != nil {
			return nil, err
		}
		result, err := admit.Act(d, env, target, action, options)
		if err != nil {
			return nil, err
		}
		what := fmt.Sprintf("ran %s on %s", action, v1.RefOf(target))
		if options.Cancel {
			what = fmt.Sprintf("cancelled %s on %s", action, v1.RefOf(target))
		}
		if result.Run != "" {
			what = fmt.Sprintf("started run %s of %s", result.Run, v1.RefOf(target))
		}
		if options.Force {
			what += " with force"
		}
		audit(d, r.user.Name, v1.RefOf(target), what)
		return result, nil
	})
}

// convergeMachine is act, for the one action that has a route of its own.
func (s *Server) convergeMachine(r *request) error {
	r.SetPathValue("plural", "machines")
	r.SetPathValue("action", string(v1.ActionConverge))
	return s.act(r)
}

// askLinode makes a call on the user's behalf, and gives up before their client does.
func (r *request) askLinode(call cloud.Call) (cloud.Result, error) {
	ctx, cancel := context.WithTimeout(r.Context(), linodeTimeout)
	defer cancel()
	return r.loop.Ask(ctx, call)
}

func linodeFailed(doing string, err *cloud.Error) error {
	return refuse.With(http.StatusBadGateway, "LinodeFailed", "%s: %s (%s)", doing, err.Reason, err.Fault)
}

func (r *request) instance(id int) (cloud.Instance, error) {
	if id <= 0 {
		return cloud.Instance{}, apierrors.NewBadRequest("give the id of an instance")
	}
	answer, err := r.askLinode(cloud.Call{Op: cloud.OpGet, InstanceID: id})
	if answer.Is(cloud.NotFound) {
		err = refuse.Conflict("instance %d is unknown to this Linode account; check the id", id)
	} else if answer.Err != nil {
		err = linodeFailed(fmt.Sprintf("ask about instance %d", id), answer.Err)
	}
	return answer.Instance, err
}

func (s *Server) adopt(r *request, id int) error {
	if r.scope() != nil { // Any instance of the account could be named.
		return r.needsWholeCluster("adopting an instance")
	}
	instance, err := r.instance(id)
	if err != nil {
		return err
	}
	return s.perform(r, http.StatusOK, func(d *state.Draft, env admit.Env) (any, error) {
		into, err := r.find(d)
		if err != nil {
			return nil, err
		}
		m, err := admit.Adopt(d, env, into, instance)
		if err != nil {
			return nil, err
		}
		ref := v1.RefOf(into)
		owner := state.OwnerOf(d, ref)
		audit(d, r.user.Name, ref, fmt.Sprintf("adopted instance %d (%s) as %s", id, instance.Label, v1.RefOf(m)))
		result := v1.ActionResult{
			Message: fmt.Sprintf("instance %d is now %s, and %s has %s", id, v1.RefOf(m), ref, reason.Count(int(*owner.SetSpec().Replicas), "replica")),
			Owner:   v1.OwnerGeneration{Ref: ref, Generation: owner.GetGeneration()}, Machine: m.Name,
			EnrolCommand: fmt.Sprintf("sudo sh -c 'mkdir -p /etc/skein && umask 077 && echo %s=%s > /etc/skein/agent-join && systemctl enable skein-agent && systemctl restart skein-agent'",
				certs.JoinVariable, s.Boot.Token(string(m.UID))),
		}
		if r.dryRun() {
			result.Machine, result.EnrolCommand = "", ""
		}
		if v := m.Spec.ProviderSpec.Value; v.Type != instance.Type || v.Image != instance.Image {
			r.warn(fmt.Sprintf("the instance is a %s from %s, not a %s from %s; it counts as up to date until the next rollout replaces it", instance.Type, instance.Image, v.Type, v.Image))
		}
		return result, nil
	})
}

func (s *Server) startRun(r *request) error {
	ref := v1.Ref{Kind: v1.KindConfigRun}
	written, err := readObject(r, ref, r.body)
	if err != nil {
		return err
	}
	err = s.perform(r, http.StatusCreated, func(d *state.Draft, env admit.Env) (any, error) {
		if err := refuseExisting(d, v1.RefOf(written)); err != nil {
			return nil, err
		}
		run, err := admit.StartRun(d, env, written.(*v1.ConfigRun))
		if err != nil {
			return nil, err
		}
		if err := r.mayRun(d, &run.Spec); err != nil {
			return nil, err
		}
		audit(d, r.user.Name, run.Spec.Target, fmt.Sprintf("started dry run %s of bundle %s", run.Name, run.Spec.Bundle.Digest))
		return run, nil
	})
	if mistakes, ok := errors.AsType[refuse.Mistakes](err); ok {
		return mistakes.Status(ref)
	}
	return err
}
