package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// clusterPath stands where an object's KIND/NAME would.
const clusterPath = "/cluster/servers"

// unpreviewed stands for an effect while the servers are being upgraded, and can give none.
const unpreviewed = "none"

// offer is a button.
type offer struct {
	Label, Href string
}

func offers(s *live.Snapshot, o v1.Object) (list []offer) {
	path := clusterPath
	if o != nil {
		if path = href(v1.RefOf(o)); o.GetDeletionTimestamp() != nil {
			return nil
		}
	}
	for _, a := range actionsOf(o) {
		if may(s.User, a.role) && (a.offered == nil || a.offered(order{state: s, object: o})) {
			list = append(list, offer{a.label, path + "/do/" + a.name})
		}
	}
	return list
}

type confirmData struct {
	Label, About, Subject, Back, Command string
	Destructive, Sized                   bool
	Number                               int32
	// The servers answer with an effect or a refusal.
	Effect  v1.Effect
	Refusal string
	// Changed is true if a confirmation has just been refused, because its effect was no longer the same.
	Changed bool
	// Once tells this confirmation from every other.
	Once string
}

// Question is the page's heading.
func (c confirmData) Question() string {
	if verb, now := strings.CutSuffix(c.Label, " now"); now {
		return verb + " " + c.Subject + " now"
	}
	return c.Label + " " + c.Subject
}

// Previewed reports whether there is an effect to show.
func (c confirmData) Previewed() bool { return c.Effect.ID != unpreviewed }

// prepare reads an action and its order from a request.
func (d *Dashboard) prepare(r *request) (a action, o order, data confirmData, err error) {
	o, data = order{client: d.client, state: r.state}, confirmData{Subject: "the cluster", Back: "/cluster"}
	if !strings.HasPrefix(r.URL.Path, clusterPath+"/") {
		if o.object, err = r.named(); err != nil {
			return a, o, data, err
		}
		ref := v1.RefOf(o.object)
		data.Subject, data.Back = ref.String(), href(ref)
	}
	all := actionsOf(o.object)
	i := slices.IndexFunc(all, func(a action) bool { return a.name == r.PathValue("do") })
	if i < 0 {
		return a, o, data, notFound("There is no such action on " + data.Subject + ".")
	}
	a = all[i]
	if !may(r.state.User, a.role) {
		return a, o, data, refusal{http.StatusForbidden, "Not allowed", fmt.Sprintf("This needs the role %s. Ask an admin.", a.role)}
	}
	data.Label, data.About, data.Destructive, data.Sized = a.label, a.about, a.destructive, a.name == "scale"
	data.Command = "skein " + strings.Replace(a.command, "KIND/NAME", data.Subject, 1)
	if command, numbered := strings.CutSuffix(data.Command, " N"); numbered {
		text := strings.TrimSpace(r.FormValue("n"))
		if text == "" && data.Sized && r.Method == http.MethodGet {
			text = strconv.Itoa(view.Desired(o.object.(v1.Owner)))
		}
		n, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return a, o, data, refusal{http.StatusBadRequest, "Not a number", fmt.Sprintf("%.40q is not a whole number from 0 up. Nothing was changed; go back and give one.", text)}
		}
		o.number, data.Number, data.Command = int32(n), int32(n), fmt.Sprint(command, " ", n)
	}
	return a, o, data, nil
}

func (d *Dashboard) confirm(r *request) (page, error) {
	a, o, data, err := d.prepare(r)
	if err != nil {
		return page{}, err
	}
	data.Once, data.Changed = rand.Text(), r.Method == http.MethodPost
	data.Effect, err = d.client.Preview(r.Context(), func(ctx context.Context) error {
		_, err := a.send(ctx, o)
		return err
	})
	if _, old := errors.AsType[*client.TooOldError](err); old {
		data.Effect = v1.Effect{ID: unpreviewed}
	} else if err != nil {
		data.Effect, data.Refusal = v1.Effect{}, err.Error()
	}
	p := page{Title: data.Question(), template: "confirm", Data: data}
	if data.Changed {
		p.status = http.StatusConflict
	}
	return p, nil
}

// outcome is what came of a confirmation. Its words stay here, so that no link can put its own on a page.
type outcome struct{ notice, next string }

// perform acts once for each confirmation page. A second click gets the answer to the first.
func (d *Dashboard) perform(r *request) (page, error) {
	once, effect := r.PostFormValue("once"), r.PostFormValue("effect")
	if once == "" || effect == "" {
		return page{}, refusal{http.StatusBadRequest, "Not confirmed", "This request did not come from a confirmation page, so nothing was done. Go back and choose the action again."}
	}
	done, err := d.outcomes.get(once, 30*time.Second, func() (outcome, error) {
		// A second click makes the browser drop the first request.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), callTimeout)
		defer cancel()
		if effect != unpreviewed || r.state.Cluster.Level >= level.Third {
			ctx = client.IfEffect(ctx, effect)
		}
		return d.send(ctx, r)
	})
	if apierrors.ReasonForError(err) == v1.EffectChanged {
		return d.confirm(r)
	}
	return page{redirect: done.next + "?done=" + url.QueryEscape(once)}, err
}

func (d *Dashboard) send(ctx context.Context, r *request) (outcome, error) {
	a, o, data, err := d.prepare(r)
	if err != nil {
		return outcome{}, err
	}
	message, err := a.send(ctx, o)
	if err != nil {
		return outcome{}, err
	}
	if a.name == "delete" {
		data.Back = "/"
	}
	return outcome{message, data.Back}, nil
}
