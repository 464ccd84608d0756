package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/exec"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// streamBeat is how often an idle stream shows that it lives, and checks its user again.
const streamBeat = 3 * time.Second

// stream answers with what produce emits, as lines of JSON. Produce's context
// ends when the client goes or stalls, its user is revoked, or the server stops.
func stream[T v1.ExecEvent | v1.LogEvent](s *Server, r *request, produce func(ctx context.Context, emit func(T))) {
	ctx, end := context.WithCancelCause(r.Context())
	defer context.AfterFunc(s.stopping, func() { end(exec.ErrAbandoned) })()
	r.w.Header().Set("Content-Type", "application/json")
	control := http.NewResponseController(r.w)
	var writing sync.Mutex
	emit := func(event T) {
		writing.Lock()
		defer writing.Unlock()
		r.limitAnswer()
		if err := errors.Join(json.NewEncoder(r.w).Encode(event), control.Flush()); err != nil {
			end(err)
		}
	}
	var beats sync.WaitGroup
	beats.Go(func() {
		for beat := time.Tick(streamBeat); ; {
			select {
			case <-ctx.Done():
				return
			case <-beat:
			}
			if _, err := authenticate(s.Node.Store.View(), r.Request); err != nil {
				end(err)
			}
			emit(*new(T))
		}
	})
	produce(ctx, emit)
	end(nil)
	beats.Wait()
}
