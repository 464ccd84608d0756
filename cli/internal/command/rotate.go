package command

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/internal/backoff"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

func (a *app) rotateKey() *cobra.Command {
	var copied bool
	cmd := newCommand("rotate-key", `Change the key that encrypts the servers' data and the backups

Every server must be running. It returns once no server needs the old key, and
waits for no agent. Older backups still need the old key, so check that you have
a copy first: the servers keep none. If this command does not see the rotation
end, those backups are kept until you copy the new key and run it with --copied.`, `
  skein cluster rotate-key
  skein cluster rotate-key --copied`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		if copied {
			return a.operate(ctx, client.RotateKey, v1.ClusterRequest{Copied: true})
		}
		if err := a.confirm(ctx, "Older backups need the current cluster.key, and the servers will keep no copy. Do you have one?"); err != nil {
			return err
		}
		return a.changeKey(ctx)
	}))
	cmd.Flags().BoolVar(&copied, "copied", false, "rotate nothing, and say that you have a copy of the current key")
	return a.asking(a.timed(cmd))
}

func (a *app) changeKey(ctx context.Context) error {
	const unfinished = `Keep your copy of the old key: the backups so far need it.
Copy cluster.key from a server's data folder to a safe place once ` + "`skein cluster status`" + ` no longer says that the key is being rotated: later backups need that one.
`
	r, err := a.rotate(ctx, client.RotateKey, v1.ClusterRequest{}, false)
	if err != nil {
		if _, refused := errors.AsType[*apierrors.StatusError](err); !refused || errors.Is(err, client.ErrOutcomeUnknown) || apierrors.IsServiceUnavailable(err) {
			a.log.Printf("If the rotation has begun, it goes on without this command.\n%s", unfinished)
		}
		return err
	}
	// Print this before waiting, in case the command is killed meanwhile.
	a.log.Printf("The cluster key is changing from %s to %s. Keep the old cluster.key, and copy the new one when that has ended.\n", r.From, r.To)
	if r, err = a.awaitRotation(ctx, r); err != nil {
		a.log.Printf("The rotation from key %s to key %s goes on without this command.\n%s", r.From, r.To, unfinished)
		return err
	}
	a.out.Printf(`The cluster key is now %s, on every server.
Copy cluster.key from a server's data folder to a safe place now: no later backup opens without it.
Keep your copy of the old key, %s, for as long as you keep a backup from before now.
`, r.To, r.From)
	if err := a.out.Err(); err != nil || r.KeyUncopiedSince == nil { // If the advice was not printed, the new key does not count as copied.
		return err
	}
	if _, err := a.client.Operate(ctx, client.RotateKey, v1.ClusterRequest{Copied: true, RequestID: r.ID}); err != nil {
		a.warn(fmt.Sprintf("older backups are kept until you run `skein cluster rotate-key --copied`: %v", err))
	}
	return nil
}

func (a *app) rotateCA() *cobra.Command {
	var request v1.ClusterRequest
	cmd := newCommand("rotate-ca", `Replace the CA that signs the certificates of servers and agents

Every server must be running. Each agent renews its certificate, and the old CA
is retired once all have. The rotation waits for a disconnected agent, and
skein cluster status names it.

skein goes on working with its old config. kubectl and Prometheus need the new
CA: to give it to them with no gap, start with --hold.`, `
  skein cluster rotate-ca --wait
  skein cluster rotate-ca --hold --wait
  skein cluster rotate-ca --finish --wait`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		const across = "Run `skein user refresh` with each config, and give Prometheus the output of `skein cluster ca`."
		switch r, err := a.rotate(ctx, client.RotateCA, request, a.wait); {
		case err != nil:
			return err
		case !a.wait:
			a.out.Printf("The CA is being rotated to %s; `skein cluster status` says so until it is done.\n", r.To)
		case r.Held:
			a.out.Printf("Every agent has the new CA, %s, and both CAs work.\n%s\nThen run `skein cluster rotate-ca --finish`.\n", r.To, across)
		default:
			a.out.Printf("The CA is now %s, and %s is retired.\n%s\nUnless backups are scheduled, take one now: agents would not trust a cluster restored from an older one.\n", r.To, r.From, across)
		}
		return nil
	}))
	cmd.Flags().BoolVar(&request.Hold, "hold", false, "keep both CAs working until --finish")
	cmd.Flags().BoolVar(&request.Finish, "finish", false, "finish a rotation that was started with --hold")
	cmd.Flags().BoolVar(&request.Force, "force", false, "finish that rotation without the agents that it waits for; they catch up when they return, unless they are named as AgentTooOld")
	cmd.MarkFlagsMutuallyExclusive("hold", "finish")
	cmd.MarkFlagsMutuallyExclusive("hold", "force")
	return a.waiting(cmd)
}

func (a *app) rotate(ctx context.Context, op client.Operation, request v1.ClusterRequest, wait bool) (r v1.RotationStatus, err error) {
	if !request.Finish && !request.Force {
		request.RequestID = rand.Text()
	}
	result, err := a.client.Operate(ctx, op, request)
	if err != nil {
		return r, err
	}
	if r = *result.Rotation; !wait {
		return r, nil
	}
	return a.awaitRotation(ctx, r)
}

// awaitRotation rides out an election or an outage, as the rotation does.
func (a *app) awaitRotation(ctx context.Context, r v1.RotationStatus) (v1.RotationStatus, error) {
	began, said, saidAt := time.Now(), "", time.Time{}
	for r.Phase != v1.RotationDone && !r.Held {
		line := "Phase " + string(r.Phase)
		if r.Waiting != "" {
			line += ": waiting for " + r.Waiting
		}
		if line != said && time.Since(saidAt) > 2*time.Second {
			a.log.Printf("%s\n", line)
			said, saidAt = line, time.Now()
		}
		if a.timeout.Duration > 0 && time.Since(began) > a.timeout.Std() {
			return r, fmt.Errorf("timed out after %s, and the rotation goes on. %s", a.timeout.Duration, line)
		}
		if !backoff.Sleep(ctx, min(100*time.Millisecond+time.Since(began)/10, time.Second)) {
			return r, ctx.Err()
		}
		status, err := a.client.Cluster(ctx)
		switch _, down := errors.AsType[*client.UnavailableError](err); {
		case down, err == nil && !status.Quorum:
			r.Waiting = "the servers to have a quorum"
		case err != nil:
			return r, err
		case status.Rotation == nil || status.Rotation.ID != r.ID:
			return r, errors.New("another rotation has followed this one; see `skein cluster status`")
		default:
			r = *status.Rotation
		}
	}
	return r, nil
}

func (a *app) clusterCA() *cobra.Command {
	return newCommand("ca", "Print the CA certificate that clients should trust, in PEM", "  skein cluster ca > skein-ca.pem", between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		ca, err := a.client.CA(ctx)
		if err == nil {
			a.out.Data(ca)
		}
		return err
	}))
}

func (a *app) userRefresh() *cobra.Command {
	return newCommand("refresh", `Put the cluster's current CA and servers into this config file

Any user can run it, after skein cluster rotate-ca or a change of servers. The credential stays.`, "  skein user refresh", between(0, 0), func(ctx context.Context, _ []string) (err error) {
		path := a.configPath
		if path == "" {
			if path, err = client.DefaultPath(); err != nil {
				return err
			}
		}
		changed, err := client.RefreshConfig(ctx, path)
		if changed {
			a.out.Printf("%s now has the cluster's new CA\n", path)
		} else if err == nil {
			a.out.Printf("%s has the cluster's CA and servers\n", path)
		}
		return err
	})
}
