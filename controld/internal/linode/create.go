package linode

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/linode/linodego/v2"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// create sends one request, unless the account refuses its wiring. That refusal
// is definite, so sending another cannot make a second instance.
func (c *Client) create(ctx context.Context, s *session, label string, spec *cloud.CreateSpec) (cloud.Instance, error) {
	if spec == nil || label == "" {
		return cloud.Instance{}, newError(cloud.Invalid, "a create needs a label and a spec")
	}
	x, opts := exchangeOf(ctx), createOptions(label, spec)
	x.secrets = append(x.secrets, opts.RootPass, spec.UserData)
	if opts.Metadata != nil {
		x.secrets = append(x.secrets, opts.Metadata.UserData)
	}

	began := time.Now()
	all := wirings(c.account(ctx, s, ago(accountLife)), spec.Network())
	var refused []wiring
	refusals := &apiError{status: http.StatusBadRequest}
	for {
		open := slices.DeleteFunc(slices.Clone(all), func(w wiring) bool { return slices.Contains(refused, w) })
		if len(open) == 0 {
			break
		}
		next := s.refused.best(open)
		in, err := oneInstance(c.api.CreateInstance(ctx, next.apply(opts, spec)))
		answer, _ := errors.AsType[*apiError](err)
		out := next.ruledOut(answer, all)
		if out == nil {
			return in, err
		}
		s.refused.add(out)
		refused, refusals.reasons = append(refused, out...), append(refusals.reasons, answer.reasons...)
		all = wirings(c.account(ctx, s, began), spec.Network())
	}
	if spec.PrivateIP {
		return cloud.Instance{}, newError(cloud.Invalid, cloud.PrivateIPForbidden.Error()+" (Linode says: "+x.explain(refusals).Reason+")")
	}
	// No wiring will do, and only all the refusals together say why.
	refusals.reasons = slices.Compact(refusals.reasons)
	return cloud.Instance{}, refusals
}

// refusedWirings spares a burst of creates from each learning the same.
type refusedWirings struct {
	mu sync.Mutex
	at map[wiring]time.Time
}

func (r *refusedWirings) add(ways []wiring) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.at == nil {
		r.at = map[wiring]time.Time{}
	}
	for _, w := range ways {
		r.at[w] = time.Now()
	}
}

// best returns the first way that was not refused lately. One that was is still
// worth a try in the end, since the operator may have changed the account.
func (r *refusedWirings) best(ways []wiring) wiring {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(ways, func(w wiring) bool { return time.Since(r.at[w]) > accountLife }); i >= 0 {
		return ways[i]
	}
	delete(r.at, ways[0])
	return ways[0]
}

func createOptions(label string, spec *cloud.CreateSpec) linodego.InstanceCreateOptions {
	opts := linodego.InstanceCreateOptions{
		Label: label, Region: spec.Region, Type: spec.Type, Image: spec.Image, Tags: spec.Tags,
		AuthorizedUsers: spec.AuthorizedUsers,
		PrivateIP:       spec.PrivateIP, BackupsEnabled: spec.BackupsEnabled,
		DiskEncryption: linodego.InstanceDiskEncryption(spec.DiskEncryption),
	}
	for _, key := range spec.AuthorizedKeys {
		// A key read from its file ends in a newline, which Linode refuses.
		opts.AuthorizedKeys = append(opts.AuthorizedKeys, strings.TrimSpace(strings.TrimPrefix(key, "\ufeff")))
	}
	if len(spec.AuthorizedKeys)+len(spec.AuthorizedUsers) == 0 {
		// Linode insists on some way to log in. The prefix supplies the character
		// classes that its strength check looks for.
		opts.RootPass = "aZ9-" + rand.Text() + rand.Text()
	}
	if spec.UserData != "" {
		opts.Metadata = &linodego.InstanceMetadataOptions{UserData: base64.StdEncoding.EncodeToString([]byte(spec.UserData))}
	}
	if spec.GroupID != 0 {
		opts.PlacementGroup = &linodego.InstanceCreatePlacementGroupOptions{ID: spec.GroupID}
	}
	return opts
}
