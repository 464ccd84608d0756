package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/bundle"
)

// uploadTimeout allows the largest bundle about 1.2 Mbit/s. The client waits as long.
const uploadTimeout = 30 * time.Minute

type upload struct {
	Digest, User string
	Size         int64
	// Scope is the user's, if they have one.
	Scope string `json:",omitempty" level:"2"`
}

func (s *Server) recordUpload(ctx context.Context, loop *leader.Loop, u upload) (struct{}, error) {
	return struct{}{}, loop.Update(ctx, func(d *state.Draft) error {
		record := &state.Blob{Key: state.Key{Name: u.Digest}, Size: u.Size, UploadedAt: time.Now()}
		if old := state.Blobs.Get(d, u.Digest); old != nil {
			record.Scopes = old.Scopes
		} else {
			audit(d, u.User, state.ClusterOf(d).Ref(), "uploaded bundle "+u.Digest)
		}
		if u.Scope != "" && !slices.Contains(record.Scopes, u.Scope) {
			record.Scopes = append(slices.Clip(record.Scopes), u.Scope)
		}
		state.Blobs.Put(d, record)
		return nil
	})
}

func (s *Server) hasBundle(r *request) error {
	return s.keepBundle(r, r.PathValue("digest"))
}

// findBundles lists the bundles that unpack to the same files, however they were compressed.
func (s *Server) findBundles(r *request) error {
	content := r.URL.Query().Get("content")
	if !bundle.ValidDigest(content) {
		return apierrors.NewBadRequest("give content=, as sha256: and 64 hex digits")
	}
	digests, err := s.Blobs.Holding(r.Context(), r.view.Within(nil), content) // keepBundle applies the scope.
	if err != nil {
		return err
	}
	found := v1.Items[string]{Items: []string{}}
	for _, digest := range digests {
		if err := s.keepBundle(r, digest); err == nil {
			found.Items = append(found.Items, digest)
		} else if !errors.Is(err, errNoRoute) {
			return err
		}
	}
	return reply(r, http.StatusOK, found)
}

// keepBundle checks a bundle, and keeps it from being collected before the apply that follows.
func (s *Server) keepBundle(r *request, digest string) error {
	stored := state.Blobs.Get(r.view, digest)
	if stored == nil || s.Blobs.Mend(r.Context(), stored.Name) != nil {
		return errNoRoute
	}
	if time.Since(stored.UploadedAt) < plan.BlobGrace/2 {
		return nil
	}
	_, err := s.recordBlob(r.Context(), upload{stored.Name, r.user.Name, stored.Size, r.scope().String()})
	return err
}

func (s *Server) putBundle(r *request) error {
	kind := bundle.Program
	if state.LevelOf(r.view) < level.Third { // An older server would refuse its copy.
		kind = bundle.Code
	}
	switch {
	case r.ContentLength > bundle.MaxProgramPackedBytes:
		return apierrors.NewRequestEntityTooLargeError("a packed bundle may have at most 64 MiB, or 256 MiB with engine: files; leave files out with " + bundle.IgnoreFile)
	case r.ContentLength > kind.MaxPacked():
		return r.tooEarly("a bundle of over 64 MiB")
	}
	_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(uploadTimeout))
	digest := r.PathValue("digest")
	size, err := s.Blobs.Upload(r.Context(), digest, r.Body, kind)
	if errors.Is(err, bundles.ErrRefused) {
		return apierrors.NewBadRequest(err.Error())
	} else if err != nil {
		return err
	}
	if _, err := s.recordBlob(r.Context(), upload{digest, r.user.Name, size, r.scope().String()}); err != nil {
		return err
	}
	return reply(r, http.StatusOK, v1.ClusterResult{Message: "bundle " + digest + " is stored"})
}
