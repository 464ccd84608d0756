package setup

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/datadir"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type adminRequest struct {
	User   string       `json:"user"`
	Server state.Server `json:"server"`
}

// NewAdmin gives a user a new admin config, which voids their last. Being able
// to read the data folder is the proof: it lets this command speak as the server.
func NewAdmin(ctx context.Context, cfg *config.Config, name, adminConfig string) error {
	dir, err := datadir.Peek(cfg.DataDir)
	if err != nil {
		return err
	}
	if err := mayReplace(adminConfig, dir.Identity); err != nil {
		return err
	}
	address := cfg.Listen(cfg.Ports.Raft)
	if net.ParseIP(cfg.Bind).IsUnspecified() {
		address = net.JoinHostPort("localhost", strconv.Itoa(cfg.Ports.Raft))
	}
	client := httpClient(peer.NewCredentials(dir, time.Minute).ClientConfig())
	content, err := peer.Post[[]byte](ctx, client, address, adminPath, adminRequest{name, cfg.Server(dir.Identity.ID)})
	if err != nil {
		return fmt.Errorf("ask the running server: %w", err)
	}
	return writeAdminConfig(adminConfig, content)
}

func serveNewAdmin(node *cluster.Node) {
	peer.Handle(node.Network, adminPath, cluster.LeaderCall(node, "/store-admin", func(ctx context.Context, loop *leader.Loop, req adminRequest) ([]byte, error) {
		admin, token, err := auth.NewUser(v1.UserRequest{Name: req.User, Role: v1.RoleAdmin}, time.Now())
		if err != nil {
			return nil, &peer.Error{Code: http.StatusBadRequest, Message: err.Error()}
		}
		return auth.Kubeconfig(node.Store.View(), &req.Server, admin.Name, token), loop.Update(ctx, func(d *state.Draft) error {
			by := "root@" + req.Server.Title
			state.Users.Put(d, admin)
			d.Audit(time.Now(), v1.Event{Type: v1.EventWarning, Reason: reason.Audit, InvolvedObject: v1.Ref{Kind: "User", Name: admin.Name}, User: by,
				Message: by + " issued a new admin config for " + admin.Name}, "")
			return nil
		})
	}))
}
