package setup

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/guard/ratelimit"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/certs"
	"github.com/skein-fleet/skein/internal/level"
)

const (
	joinPath     = "/join"
	adminPath    = "/new-admin"
	maxJoinBytes = 4 << 10
)

type joinRequest struct {
	Secret string `json:"secret"`
	// Nonce gives the server its id. Only its maker can repeat the request.
	Nonce  string       `json:"nonce"`
	Server state.Server `json:"server"`
	// Level is the highest that the server reads.
	Level int `json:"level,omitempty"`
}

type joinAnswer struct {
	Key      []byte            `json:"key"`
	Identity datadir.Identity  `json:"identity"`
	Peers    map[string]string `json:"peers"`
}

func httpClient(config *tls.Config) *http.Client {
	return &http.Client{Timeout: 2 * cluster.Patience, Transport: &http.Transport{TLSClientConfig: config, TLSHandshakeTimeout: 3 * time.Second, DisableKeepAlives: true}}
}

// Join makes this server a member of the cluster that a token is for.
func Join(ctx context.Context, cfg *config.Config, tokenFile string) error {
	data, err := os.ReadFile(tokenFile)
	if err != nil {
		return fmt.Errorf("%w; make one with `skein cluster token > FILE`", err)
	}
	token, err := certs.ParseToken(data, certs.RoleServer)
	if err != nil {
		return fmt.Errorf("%s: %w", tokenFile, err)
	}
	return fill(cfg, func(dir *datadir.Dir) error {
		answer, err := askToJoin(ctx, token, joinRequest{Secret: token.Secret, Nonce: rand.Text(), Server: cfg.Server(""), Level: level.Newest})
		if err != nil {
			return err
		}
		key, err := state.ParseClusterKey(answer.Key)
		if err != nil {
			return err
		}
		book := peer.LoadBook(dir.Path(datadir.PeersFile), slog.Default())
		for id, address := range answer.Peers {
			book.Set(id, address)
		}
		if err := cluster.CreateLog(dir); err != nil {
			return err
		}
		return dir.Save(key, answer.Identity)
	})
}

func askToJoin(ctx context.Context, token certs.Token, req joinRequest) (joinAnswer, error) {
	client := httpClient(certs.PinnedConfig(token.CA))
	var failures []string
	for _, endpoint := range token.Endpoints {
		answer, err := peer.Post[joinAnswer](ctx, client, endpoint, joinPath, req)
		if err == nil || peer.Refusal(err).Code != http.StatusServiceUnavailable {
			return answer, err
		}
		failures = append(failures, fmt.Sprintf("%s: %v", endpoint, err))
	}
	return joinAnswer{}, errors.New("cannot join: " + strings.Join(failures, "; "))
}

// Serve answers the other end of Join and of NewAdmin on a running server.
func Serve(node *cluster.Node) {
	admit := cluster.LeaderCall(node, "/admit-server", func(ctx context.Context, loop *leader.Loop, req joinRequest) (joinAnswer, error) {
		req.Server.Name = auth.Hash(req.Nonce)[:12]
		answer := joinAnswer{Peers: map[string]string{}}
		err := loop.Update(ctx, func(d *state.Draft) error {
			// These are read here, where no rotation can be under way.
			answer.Key, answer.Identity = node.Dir.Key.File(), node.Dir.Trust().Identity
			answer.Identity.ID = req.Server.Name
			for _, s := range state.Servers.List(d) {
				if s.Name != req.Server.Name {
					answer.Peers[s.Name] = s.Address(s.Ports.Raft)
				}
			}
			return admitServer(d, req, time.Now())
		})
		return answer, err
	})
	attempts := ratelimit.New(1, 20)
	join := peer.Handler(maxJoinBytes, func(r *http.Request, req joinRequest) (joinAnswer, error) {
		if !attempts.Allow(ratelimit.Host(r)) {
			return joinAnswer{}, &peer.Error{Code: http.StatusTooManyRequests, Message: "too many attempts to join from this address; wait a minute"}
		}
		return admit(r.Context(), req)
	})
	node.Network.Open.HandleFunc("POST "+joinPath, func(w http.ResponseWriter, r *http.Request) {
		peer.Hurry(w)
		join(w, r)
	})
	serveNewAdmin(node)
}

func admitServer(d *state.Draft, req joinRequest, now time.Time) error {
	refuse := func(format string, args ...any) error {
		return &peer.Error{Code: http.StatusForbidden, Message: fmt.Sprintf(format, args...)}
	}
	token, server := state.JoinTokens.Get(d, auth.Hash(req.Secret)), &req.Server
	switch {
	case token == nil || now.After(token.ExpiresAt):
		return refuse("the join token has expired or is unknown; make a new one with `skein cluster token`")
	case req.Level < state.LevelOf(d):
		return refuse("this skein-controld is older than the cluster's servers; upgrade it, and join with the same token")
	case state.Rotating(d) != nil:
		return refuse("%s; join with the same token once it is done", reason.Rotation(state.Rotating(d).Status))
	case token.UsedBy == server.Name && state.Servers.Get(d, server.Name) != nil:
		return nil
	case token.UsedBy != "":
		return refuse("the join token has already been used; make a new one with `skein cluster token`")
	case slices.ContainsFunc(state.Servers.List(d), func(s *state.Server) bool { return s.Title == server.Title }):
		return refuse("a server named %s is already a member; choose another name with --name or in the config, or if this replaces it, run `skein cluster remove %[1]s` first", server.Title)
	}
	token = new(*token)
	token.UsedBy = server.Name
	state.JoinTokens.Put(d, token)
	state.Servers.Put(d, server)
	reason.NoteCluster(d, now, reason.ServerJoined, "server %s joined from %s", server.Title, server.Host)
	return nil
}
