package api

import (
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func bearer(req *http.Request) string {
	return strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
}

func authenticate(r state.Reader, req *http.Request) (*state.User, error) {
	if user := auth.UserOf(r, bearer(req), time.Now()); user != nil {
		return user, nil
	}
	return nil, apierrors.NewUnauthorized("the credential is missing, revoked, expired or from before a restore; ask an admin for a new config (`skein user add`)")
}

func authorise(r state.Reader, req *http.Request, needed v1.Role) (*state.User, error) {
	user, err := authenticate(r, req)
	if err == nil && !auth.Includes(user.Role, needed) {
		return nil, refuse.Forbidden("user %s has the role %s, and this needs %s; ask an admin", user.Name, user.Role, needed)
	}
	return user, err
}

func describeUser(u *state.User) v1.User {
	user := v1.User{Name: u.Name, Role: u.Role, Scope: u.Scope, MayRunCode: u.MayRunCode, CreatedAt: metav1.NewTime(u.CreatedAt)}
	if !u.ExpiresAt.IsZero() {
		user.ExpiresAt = new(metav1.NewTime(u.ExpiresAt))
	}
	for _, former := range u.Former {
		if former.Until.After(time.Now()) && (user.GraceUntil == nil || former.Until.After(user.GraceUntil.Time)) {
			user.GraceUntil = new(metav1.NewTime(former.Until))
		}
	}
	return user
}

func whoAmI(r *request) error {
	user := describeUser(r.user)
	if until, _ := auth.Holds(r.user, bearer(r.Request)); !until.Equal(r.user.ExpiresAt) {
		user.ExpiresAt = new(metav1.NewTime(until))
		r.warn("this credential has been renewed; ask an admin for the new config before it ends")
	}
	return reply(r, http.StatusOK, user)
}

func noSuchUser(name string) error {
	return refuse.NotFound("there is no user %q; see `skein user list`", name)
}

func userRef(name string) v1.Ref { return v1.Ref{Kind: "User", Name: name} }

func listUsers(r *request) error {
	return reply(r, http.StatusOK, v1.Items[v1.User]{Items: each.Map(state.Users.List(r.view), describeUser)})
}

func (s *Server) addUser(r *request) error {
	wanted, err := decode[v1.UserRequest](r)
	if err != nil {
		return err
	}
	user, token, err := auth.NewUser(wanted, time.Now())
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return s.perform(r, http.StatusCreated, func(d *state.Draft, _ admit.Env) (any, error) {
		if old := state.Users.Get(d, user.Name); old != nil && !auth.Expired(old, time.Now()) {
			return nil, refuse.With(http.StatusConflict, metav1.StatusReasonAlreadyExists, "user %s exists; give them a new config with `skein user renew %[1]s`, or for another role or scope, `skein user revoke %[1]s` first", user.Name)
		}
		state.Users.Put(d, user)
		what := "added user " + user.Name + " as " + string(user.Role)
		if user.Scope != nil {
			what += " of " + strings.Join(user.Scope, ",")
		}
		if user.MayRunCode {
			what += ", who may run code"
		}
		audit(d, r.user.Name, userRef(user.Name), what)
		added := describeUser(user)
		added.Config = string(auth.Kubeconfig(r.view, &s.Node.Self, user.Name, token))
		return added, nil
	})
}

func (s *Server) renewUser(r *request) error {
	wanted, err := decode[v1.RenewRequest](r)
	if err != nil {
		return err
	}
	return s.perform(r, http.StatusOK, func(d *state.Draft, _ admit.Env) (any, error) {
		old := state.Users.Get(d, r.PathValue("name"))
		if old == nil {
			return nil, noSuchUser(r.PathValue("name"))
		}
		user, token, err := auth.Renew(old, wanted, time.Now())
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		state.Users.Put(d, user)
		audit(d, r.user.Name, userRef(user.Name), "renewed user "+user.Name)
		renewed := describeUser(user)
		renewed.Config = string(auth.Kubeconfig(d, &s.Node.Self, user.Name, token))
		return renewed, nil
	})
}

func (s *Server) revokeUser(r *request) error {
	name := r.PathValue("name")
	return s.perform(r, http.StatusOK, func(d *state.Draft, _ admit.Env) (any, error) {
		user := state.Users.Get(d, name)
		if user == nil {
			return nil, noSuchUser(name)
		}
		state.Users.Delete(d, name)
		if !slices.ContainsFunc(state.Users.List(d), func(u *state.User) bool { return u.Role == v1.RoleAdmin && !auth.Expired(u, time.Now()) }) {
			return nil, refuse.Conflict("%s is the last admin; add another first", name)
		}
		audit(d, r.user.Name, userRef(name), "revoked user "+name)
		return v1.ClusterResult{Message: "user " + name + " revoked"}, nil
	})
}
