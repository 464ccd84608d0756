package api

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/backup"
	"github.com/skein-fleet/skein/controld/internal/store/bundles"
	"github.com/skein-fleet/skein/controld/internal/store/snapshot"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// snapshot serves a backup, and says if an earlier one is still needed.
func (s *Server) snapshot(r *request) error {
	const trailer = "Skein-Sha256"
	lost, err := s.Blobs.MendAll(r.Context(), r.view)
	if err != nil {
		return err
	}
	contents, key, header := backup.ContentsOf(r.view, lost), backup.KeyFor(r.view, s.Node.Dir.Key), r.w.Header()
	var causes []string
	if !backup.KeptBefore(s.Node.Store.View(), time.Now()).IsZero() {
		r.warn("the cluster key has changed, and this backup needs key " + key.ID() + "; copy cluster.key from a server's data folder to a safe place")
		causes = append(causes, "key-"+key.ID())
	}
	if len(contents.Lacking) > 0 {
		for _, bundle := range contents.Lacks() {
			r.warn(reason.BackupLacks([]string{bundle}))
		}
		causes = append(causes, fmt.Sprintf("loss-%.4x", sha256.Sum256(fmt.Append(nil, slices.Sorted(maps.Keys(contents.Lacking))))))
	}
	if len(causes) > 0 {
		header.Set(v1.HeaderKeepEarlier, strings.Join(causes, "-"))
	}
	s.Node.Log.Info("took a snapshot", "user", r.user.Name)
	header.Set(v1.HeaderKeyID, key.ID())
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Trailer", trailer)
	hash := sha256.New()
	err = snapshot.Write(io.MultiWriter(bundles.WhileMoving(r.w), hash), key, contents.View, func(digest string) (io.ReadCloser, error) {
		return s.Blobs.Open(r.Context(), digest)
	})
	if err != nil {
		s.Node.Log.Error("the snapshot failed", "error", err)
		panic(http.ErrAbortHandler) // The status has gone out; a broken stream is how to say so.
	}
	header.Set(trailer, hex.EncodeToString(hash.Sum(nil)))
	return nil
}
