package dashboard

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/cli/internal/live"
	"github.com/skein-fleet/skein/cli/internal/view"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// clusterPath stands where an object's KIND/NAME would.
const clusterPath = "/cluster/servers"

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
	effect
	Label, Subject, Back, Command string
	Destructive, Sized            bool
	Number                        int32
	// Basis names the state that the effect was worked out for.
	Basis string
	// Once tells this confirmation from every other.
	Once string
}

// prepare reads an action and its order from a request.
func (d *Dashboard) prepare(r *request) (a action, o order, data confirmData, err error) {
	o, data = order{client: d.client, state: r.state}, confirmData{Subject: "the cluster", Back: "/cluster"}
	if !strings.HasPrefix(r.URL.Path, clusterPath+"/") {
		if o.object, err = r.named(); err != nil {
			return a, o, data, err
		}
		ref := v1.RefOf(o.object)
		data.Subject, data.Back, data.Basis = ref.String(), href(ref), fmt.Sprint(o.object.GetUID(), "/", o.object.GetGeneration())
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
	data.Label, data.Destructive, data.Sized = a.label, a.destructive, a.name == "scale"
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
	if data.Sized {
		data.Destructive = int(o.number) < view.Desired(o.object.(v1.Owner))
	}
	return a, o, data, nil
}

func (d *Dashboard) confirm(r *request) (page, error) {
	a, o, data, err := d.prepare(r)
	if err != nil {
		return page{}, err
	}
	data.Once = rand.Text()
	data.effect, err = a.effect(r.Context(), o)
	return page{Title: data.Label + " " + data.Subject, template: "confirm", Data: data}, err
}

// outcome is what came of a confirmation. Its words stay here, so that no link can put its own on a page.
type outcome struct{ notice, next string }

// perform acts once for each confirmation page. A second click gets the answer to the first.
func (d *Dashboard) perform(r *request) (page, error) {
	once := r.PostFormValue("once")
	if once == "" {
		return page{}, refusal{http.StatusBadRequest, "Not confirmed", "This request did not come from a confirmation page, so nothing was done. Go back and choose the action again."}
	}
	done, err := d.outcomes.get(once, 30*time.Second, func() (outcome, error) {
		// A second click makes the browser drop the first request.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), callTimeout)
		defer cancel()
		return d.send(ctx, r)
	})
	return page{redirect: done.next + "?done=" + url.QueryEscape(once)}, err
}

func (d *Dashboard) send(ctx context.Context, r *request) (outcome, error) {
	a, o, data, err := d.prepare(r)
	if err != nil {
		return outcome{}, err
	}
	if r.PostFormValue("basis") != data.Basis {
		return outcome{}, refusal{http.StatusConflict, "The object has changed", data.Subject + " changed after you saw the preview, so nothing was done. Go back and check it again."}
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
