package server

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/version"
)

// newLinode prefers systemd's credential. The unit supplies a blank one when
// there is no file to load it from.
func newLinode(cfg *config.Config) (*linode.Client, error) {
	tokenFile := cfg.Linode.TokenFile
	if folder := os.Getenv("CREDENTIALS_DIRECTORY"); folder != "" {
		credential := filepath.Join(folder, "linode-token")
		if token, _ := os.ReadFile(credential); len(bytes.TrimSpace(token)) > 0 {
			tokenFile = credential
		}
	}
	return linode.New(linode.Options{URL: cfg.Linode.URL, TokenFile: tokenFile, Timeout: cfg.Linode.Timeout.Std(), UserAgent: "skein/" + version.String()})
}

func (s *server) newLoop(commit func(*state.Entry) error) *leader.Loop {
	settings := s.config.Settings()
	settings.Agents = s.boot.Offer
	loop := leader.NewLoop(settings, leader.Edge{Store: s.store, Commit: commit, Call: s.call, Panicked: s.calls.Panicked, Log: s.log, Doubt: !s.node.Inherited()})
	return loop
}

// call adds the machine's secret to a create here, at the edge, so that no plan holds it.
func (s *server) call(ctx context.Context, job leader.Job) cloud.Result {
	call := job.Call
	if call.Create != nil {
		call.Create = new(*call.Create)
		var err error
		if call.Create.UserData, err = s.boot.UserData(job.UID, call.Create.Hostname, call.Create.UserData); err != nil {
			return cloud.Result{Err: &cloud.Error{Fault: cloud.Invalid, Reason: err.Error()}}
		}
	}
	result := s.linode.Do(ctx, call)
	s.calls.Count(call.Op, result)
	if result.Err != nil {
		s.log.Debug("a call to Linode failed", "operation", call.Op, "fault", result.Err.Fault, "reason", result.Err.Reason)
	}
	return result
}
