package api

import (
	"encoding/pem"
	"net/http"

	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/cluster/rotation"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const maxRequestID = 64

func (s *Server) rotate(r *request, of v1.Rotated, options v1.ClusterRequest, commit rotation.Commit) (result v1.ClusterResult, err error) {
	release := options.Finish || options.Force
	switch {
	case len(options.RequestID) > maxRequestID:
		return result, refuse.BadRequest("requestID may have at most %d bytes", maxRequestID)
	case of == v1.RotatedKey && (release || options.Hold), release && options.Hold:
		return result, refuse.BadRequest("hold, finish and force apply only to rotate-ca, and hold cannot be combined with the other two")
	case options.Copied && of != v1.RotatedKey:
		return result, refuse.BadRequest("copied applies only to rotate-key")
	case options.Copied:
		result.Message = "backups from before the current key are now pruned like any others"
		return result, commit("confirmed that the current cluster key has been copied", func(d *state.Draft) error { return rotation.KeyCopied(d, options.RequestID) })
	case release:
		what := map[bool]string{false: "let the rotation of the CA finish", true: "forced the rotation of the CA to finish without the agents that it was waiting for"}[options.Force]
		err = commit(what, func(d *state.Draft) error { return rotation.Release(d, options.Force) })
	default:
		err = s.Rotator.Start(r.Context(), of, r.user.Name, options, commit)
	}
	if err != nil {
		return result, err
	}
	return v1.ClusterResult{
		Message: "the " + string(of) + " is being rotated; `skein cluster status` says so until it is done", Rotation: &state.LastRotation(s.Node.Store.View()).Status,
	}, nil
}

func authority(r *request) error {
	return reply(r, http.StatusOK, v1.Authority{Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: state.CAToTrust(r.view)}))})
}
