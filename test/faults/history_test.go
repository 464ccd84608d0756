//go:build hosts

package faults

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/rig"
)

// operation reads or writes the one annotation of the Secret "register".
type operation struct {
	write bool
	value string
}

var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		op := input.(operation)
		return op.write || op.value == state, op.value
	},
	DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%+v", input) },
}

// history has clients that each stay with one server, so that a cut-off one is asked too.
type history struct {
	http   *http.Client
	token  string
	began  time.Time
	writes atomic.Int64 // acknowledged
	stop   func()

	mu         sync.Mutex
	operations []porcupine.Operation
}

const (
	neverReturned = math.MaxInt64
	registerPath  = "/apis/skein.dev/v1/secrets/register"
)

func (c *cluster) newHistory() *history {
	c.Apply("{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: register}, stringData: {a: b}}")
	config, err := client.LoadConfig(c.AdminConfig)
	c.Must(err)
	block, _ := pem.Decode(config.CA)
	ca, err := x509.ParseCertificate(block.Bytes)
	c.Must(err)
	return &history{token: config.Token, began: time.Now(), http: &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{TLSClientConfig: certs.ClientConfig(ca)}}}
}

func (h *history) startClients(c *cluster) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var clients sync.WaitGroup
	h.stop = func() { cancel(); clients.Wait() }
	c.t.Cleanup(h.stop)
	// A client that only reads is not held up by a write that hangs.
	for id, s := range slices.Concat(c.Servers(), c.Servers()) {
		clients.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				h.call(s, operation{write: id < len(c.Servers()) && i%2 == 0, value: fmt.Sprint(id, "-", i)})
				time.Sleep(rand.N(100 * time.Millisecond))
			}
		})
	}
}

// call makes one request, without a retry, and reports whether it was answered.
func (h *history) call(s *rig.Server, op operation) bool {
	method, body := http.MethodGet, ""
	if op.write {
		method, body = http.MethodPatch, fmt.Sprintf(`{"metadata":{"annotations":{"value":%q}}}`, op.value)
	}
	req, _ := http.NewRequest(method, "https://"+s.APIAddress()+registerPath, strings.NewReader(body))
	req.Header = http.Header{"Authorization": {"Bearer " + h.token}, "Content-Type": {"application/merge-patch+json"}}
	record := porcupine.Operation{Call: int64(time.Since(h.began)), Return: neverReturned}
	if resp, err := h.http.Do(req); err == nil {
		defer resp.Body.Close()
		var stored v1.Secret
		if resp.Header.Get(v1.HeaderNotApplied) != "" {
			return false // If it was applied after all, a read of it will fail the check.
		} else if resp.StatusCode == http.StatusOK && json.NewDecoder(resp.Body).Decode(&stored) == nil {
			record.Return, op.value = int64(time.Since(h.began)), stored.Annotations["value"]
		}
	}
	answered := record.Return != neverReturned
	if answered && op.write {
		h.writes.Add(1)
	}
	if record.Input = op; answered || op.write {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.operations = append(h.operations, record)
	}
	return answered
}

func (h *history) check(c *cluster) {
	c.t.Helper()
	read := map[string]bool{}
	for _, record := range h.operations {
		if op := record.Input.(operation); !op.write {
			read[op.value] = true
		}
	}
	// A write in doubt that nobody read fits at the end of any order, and only slows the search.
	operations := slices.DeleteFunc(h.operations, func(record porcupine.Operation) bool {
		return record.Return == neverReturned && !read[record.Input.(operation).value]
	})
	if verdict := porcupine.CheckOperationsTimeout(register, operations, time.Minute); verdict != porcupine.Ok {
		c.t.Errorf("the history of %d operations is %s:\n%v", len(operations), verdict, operations)
	}
	c.t.Logf("checked %d operations, with %d acknowledged writes", len(operations), h.writes.Load())
}
