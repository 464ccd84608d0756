package reason

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Waits collects the reasons for waiting that one pass finds.
type Waits []v1.Wait

// Wait adds a wait that is part of normal progress.
func (ws *Waits) Wait(why Reason, message, until string) {
	*ws = append(*ws, v1.Wait{Reason: string(why), Message: message, Until: until})
}

// Trouble adds a wait that an operator should look at.
func (ws *Waits) Trouble(why Reason, message, until string) {
	*ws = append(*ws, v1.Wait{Reason: string(why), Message: message, Until: until, Trouble: true})
}

// CallFailed adds a wait for a call to Linode.
func (ws *Waits) CallFailed(doing string, err *cloud.Error) {
	ws.Trouble(Reason(err.Fault), fmt.Sprintf("%s: %s", doing, err.Reason), remedies[err.Fault])
}

// Frozen adds the wait of a cluster that is frozen for this cause.
func (ws *Waits) Frozen(cause string) {
	ws.Trouble(Frozen, "the cluster is frozen: "+cause, "you check `skein cluster strays` and run `skein cluster resume`")
}

// Repeat adds another object's wait, which keeps its age.
func (ws *Waits) Repeat(of v1.Object, w v1.Wait) {
	w.Of = v1.RefOf(of)
	*ws = append(*ws, w)
}

// Dated gives each of an object's own waits the time that it began. Several can
// have one reason, so each earlier wait lends its time to the one that is most like it.
func (ws Waits) Dated(before []v1.Wait, now time.Time) []v1.Wait {
	if len(ws) == 0 {
		return ws
	}
	before = slices.DeleteFunc(slices.Clone(before), func(w v1.Wait) bool { return w.Of != v1.Ref{} })
	for _, alike := range likenesses {
		for i, w := range ws {
			j := slices.IndexFunc(before, func(old v1.Wait) bool { return old.Reason == w.Reason && alike(old, w) })
			if j >= 0 && w.Since.IsZero() {
				ws[i].Since = before[j].Since
				before = slices.Delete(before, j, j+1)
			}
		}
	}
	for i := range ws {
		if ws[i].Since.IsZero() {
			ws[i].Since = metav1.NewTime(now)
		}
	}
	return ws
}

// likenesses run from the closest to the loosest.
var likenesses = []func(a, b v1.Wait) bool{
	func(a, b v1.Wait) bool { return a.Message == b.Message },
	func(a, b v1.Wait) bool { return a.Until == b.Until },
	func(_, _ v1.Wait) bool { return true },
}

var remedies = map[cloud.Fault]string{
	cloud.NoCapacity:   "the region has capacity again (Skein keeps trying), or you choose another region or type",
	cloud.AccountLimit: "Linode support raises the account's limit, or you lower replicas",
	cloud.BadToken:     "linode.tokenFile holds a valid token on every server",
	cloud.MissingScope: "the token has the linodes:read_write scope, and nodebalancers:read_write if you use them",
	cloud.WrongAccount: "linode.tokenFile holds a token for the account that owns the fleet",
	cloud.Invalid:      "you correct what Linode names; Skein keeps trying",
	cloud.RateLimited:  "Linode's rate limit resets",
	cloud.NotFound:     "the id in the template exists at Linode",
	cloud.LabelTaken:   "Linode lists the instance that has the label",
	cloud.Unreachable:  "the leader can reach Linode's API; Skein keeps trying",
	cloud.Outage:       "Linode answers; Skein keeps trying",
}

// Has reports whether a list holds a wait for this reason.
func Has(waits []v1.Wait, why Reason) bool {
	return slices.ContainsFunc(waits, func(w v1.Wait) bool { return why.Is(w.Reason) })
}
