package fleet

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/test/harness"
)

const (
	signingKey = "whsec_c2tlaW4ncyB0ZXN0IGtleSwgMzIgYnl0ZXMgbG9uZyE="
	hookPath   = "/services/hush-path?token=hush-query"
	hang       = -1
)

// receiver is a webhook's other end. It fails the test on a request that is not properly signed.
type receiver struct {
	c      cluster
	url    string
	status atomic.Int64
	// refuses, if set, picks the messages that get a 400.
	refuses atomic.Pointer[func(body string) bool]
	mu      sync.Mutex
	got     []received
}

type received struct {
	v1.Notification
	id       string
	at       time.Time
	accepted bool
}

func (c cluster) receiver() *receiver {
	r := &receiver{c: c}
	r.status.Store(http.StatusOK)
	verifier, err := standardwebhooks.NewWebhook(signingKey)
	c.Must(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return // Its sender was killed.
		}
		status := int(r.status.Load())
		if refuses := r.refuses.Load(); refuses != nil && (*refuses)(string(body)) {
			status = http.StatusBadRequest
		}
		m := received{id: req.Header.Get("webhook-id"), at: time.Now(), accepted: status == http.StatusOK}
		if err := verifier.Verify(body, req.Header); err != nil || json.Unmarshal(body, &m.Notification) != nil || req.RequestURI != hookPath {
			c.t.Errorf("%s: %v: %s", req.RequestURI, err, body)
		}
		c.t.Logf("%d for %s %s", status, m.id, body)
		r.mu.Lock()
		r.got = append(r.got, m)
		r.mu.Unlock()
		if status == hang {
			<-req.Context().Done()
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, "hush-body")
	}))
	c.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	r.url = server.URL + hookPath
	return r
}

func (r *receiver) manifest(name string) string {
	return document("Notifier", name, fmt.Sprintf("{url: {secret: {name: %s, key: url}}, signingKey: {secret: {name: %[1]s, key: signing}}}", name)) + hookSecret(name, r.url)
}

func hookSecret(name, url string) string {
	return fmt.Sprintf("---\n{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: %s}, stringData: {url: %q, signing: %q}}\n", name, url+"\r\n", signingKey+"\n")
}

func (r *receiver) all(kind v1.NotificationType, reason string) []received {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.got), func(m received) bool { return m.Type != kind || m.Data.Reason != reason })
}

// await returns the first message of its sort that was accepted.
func (r *receiver) await(kind v1.NotificationType, reason string) (m received) {
	r.c.t.Helper()
	r.c.eventually(func() error {
		for _, m = range r.all(kind, reason) {
			if m.accepted {
				return nil
			}
		}
		return fmt.Errorf("no %s %s was accepted", kind, reason)
	})
	return m
}

func TestAFailingReceiverLosesNothingDelaysNobodyAndLeaksNoURL(t *testing.T) {
	dir := t.TempDir()
	c := start(t, harness.Options{Servers: 3, Dir: dir})
	well, flaky, dead := c.receiver(), c.receiver(), c.receiver()
	flaky.status.Store(http.StatusTooManyRequests)
	dead.status.Store(hang)
	notifiers := well.manifest("well") + flaky.manifest("flaky") + dead.manifest("dead")
	c.Apply(notifiers)
	said := c.skein("notifier test well", "delivered a test message") + c.refused("notifier test flaky", "429")
	said += c.expect(c.TryApply(hookSecret("well", "http://[hush-bad")), 1, "notifier/well", "must be an http or https URL")
	c.refused("delete secret/well", "in use by notifier/well")

	sick := c.put("sick", c.settle(owner{Replicas: 1})...)
	word := well.await(v1.NotifyTrouble, "CheckFailing")
	t.Logf("word arrived %s after the leader knew", word.at.Sub(word.Timestamp))
	c.says("notifier/flaky", "DeliveryFailing", "429", "none yet")
	c.shows("status", "notifier/flaky", "DeliveryFailing")
	flaky.status.Store(http.StatusTemporaryRedirect)
	old := c.KillLeader()
	c.Must(equal("the server that is down", well.await(v1.NotifyTrouble, "ServerDown").Data.Object, "server/"+old.Name))
	c.StartServers(old)
	c.says("notifier/flaky", "redirect")
	said += c.skein("get notifiers -o yaml")
	flaky.status.Store(http.StatusOK)
	c.Apply(notifiers)
	sick()

	for _, r := range []*receiver{well, flaky} {
		r.await(v1.NotifyTroubleEnded, "CheckFailing")
		for _, m := range r.all(v1.NotifyTrouble, "CheckFailing") {
			c.Must(equal("the id of a repeat", m.id, r.await(v1.NotifyTrouble, "CheckFailing").id))
			c.Must(equal("the fleet", m.Data.Fleet, "web"))
		}
	}
	well.await(v1.NotifyTroubleEnded, "ServerDown")
	tries := flaky.all(v1.NotifyRollout, "RolloutStarted")
	c.Must(equal("one id for several tries", len(tries) > 2 && tries[0].id == tries[len(tries)-1].id, true))
	c.Must(equal("messages of the rollout's end", len(well.all(v1.NotifyRollout, "RolloutComplete")), 1))
	c.says("notifier/flaky", "Backlog: 0", "trouble.ended")

	said += c.skein("events -o yaml") + c.skein("get notifiers -o yaml")
	logs, _ := filepath.Glob(filepath.Join(dir, "servers", "*", "*.log"))
	for _, path := range logs {
		content, err := os.ReadFile(path)
		c.Must(err)
		said += string(content)
	}
	if len(logs) == 0 || strings.Contains(said, "hush") {
		t.Fatalf("with %d logs, something of the URL or the answer is in:\n%s", len(logs), said)
	}
}
