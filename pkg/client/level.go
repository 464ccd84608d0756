package client

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// TooOldError is returned for a call that needs newer servers. It changed nothing.
type TooOldError struct {
	// What names the option that the servers lack. It is empty if they lack the whole call.
	What string
	// Servers names those to upgrade.
	Servers []string
	// Status is the server's own refusal, if the call was sent.
	Status error
}

func (e *TooOldError) Error() string {
	if e.What == "" {
		return "this request " + level.Advice(e.Servers)
	}
	return e.What + " " + level.Advice(e.Servers)
}

// Unwrap lets IsNotFound match a kind or a route that the servers lack.
func (e *TooOldError) Unwrap() error { return e.Status }

// Require returns a TooOldError, which names what, unless the cluster has reached a level.
func (c *Client) Require(ctx context.Context, needed int, what string) error {
	if int(c.level.Load()) >= needed {
		return nil
	}
	status, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	at := max(status.Level, level.First)
	if c.level.Store(int64(at)); at >= needed {
		return nil
	}
	return &TooOldError{What: what, Servers: behind(status, needed)}
}

func behind(status v1.ClusterStatus, needed int) (names []string) {
	// A server of the first release reports no levels, so versions must do.
	byVersion := status.Level == 0 && slices.ContainsFunc(status.Servers, func(s v1.ServerStatus) bool { return s.Version != version.String() })
	for _, s := range status.Servers {
		if upgraded := s.Level >= needed || byVersion && s.Version == version.String(); !upgraded || !s.Healthy {
			names = append(names, s.Name)
		}
	}
	return names
}

// checkOptions holds back a body with an option that the servers would ignore.
// Objects need no such care, since every release reads them strictly.
func (c *Client) checkOptions(ctx context.Context, in any) error {
	if _, isObject := in.(v1.Object); isObject {
		return nil
	}
	for at := level.First; at < level.Newest; at++ {
		if later := level.Beyond(in, at); len(later) > 0 {
			if err := c.Require(ctx, at+1, "the option "+later[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

// blameAge rewords an old server's refusal of a route, kind or field that this release has.
func (c *Client) blameAge(ctx context.Context, r request, err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || r.path == operationsRoot+"cluster" {
		return err
	}
	status := refusal.ErrStatus.DeepCopy()
	noRoute := status.Code == http.StatusNotFound && status.Message == "the server has no such route"
	lacksAny := func(at int) bool {
		return status.Details != nil && slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool { return lacked(cause, at) != "" })
	}
	if !noRoute && !lacksAny(level.First) {
		return err
	}
	old, ok := errors.AsType[*TooOldError](c.Require(ctx, level.Newest, ""))
	if !ok {
		return err
	} else if noRoute {
		old.Status = err
		return old
	}
	at := int(c.level.Load())
	if !lacksAny(at) { // The servers know the name, so it is in the wrong place.
		return err
	}
	var lines []string
	for i := range status.Details.Causes {
		cause := &status.Details.Causes[i]
		if what := lacked(*cause, at); what != "" {
			cause.Message = what + " " + level.Advice(old.Servers)
		}
		lines = append(lines, cause.Field+": "+cause.Message)
	}
	status.Message = strings.Join(lines, "; ")
	return &apierrors.StatusError{ErrStatus: *status}
}

// lacked names the kind or field that a server does not know, if it came after the cluster's level.
func lacked(cause metav1.StatusCause, at int) string {
	name := cause.Field[strings.LastIndexByte(cause.Field, '.')+1:]
	for _, r := range v1.Resources() {
		switch {
		case strings.HasPrefix(cause.Message, "unknown kind "+strconv.Quote(r.Kind)):
			return "a " + r.Kind
		case strings.HasPrefix(cause.Message, "unknown field") && level.LaterNames(reflect.TypeOf(r.New()), at)[name]:
			return "this field"
		}
	}
	return ""
}
