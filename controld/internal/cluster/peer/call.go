package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/skein-fleet/skein/internal/text"
)

// StatusAskAgain answers a call that was not taken up, such as one for the
// leader that reached another server.
const StatusAskAgain = http.StatusMisdirectedRequest

// maxCallBytes is room for a report from every agent of a large fleet.
const maxCallBytes = 256 << 20

// Error is a refusal by the other server, as opposed to a failure to reach it.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Refusal returns err as an Error, with the code 503 unless it has its own.
func Refusal(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return &Error{http.StatusServiceUnavailable, err.Error()}
}

// Send makes a request of a server, given by its id or its host:port.
func (n *Network) Send(ctx context.Context, server, method, path string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		req.Header = header
	}
	return n.client.Do(req)
}

// Call sends JSON to a handler made by Handle.
func Call[Out, In any](ctx context.Context, n *Network, server, path string, in In) (Out, error) {
	return Post[Out](ctx, n.client, server, path, in)
}

// Post is Call for someone who has no Network.
func Post[Out, In any](ctx context.Context, client *http.Client, server, path string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+server+path, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return out, errors.Unwrap(err) // The URL adds nothing.
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return out, err
	}
	if resp.StatusCode != http.StatusOK {
		return out, &Error{resp.StatusCode, text.Line(string(data), 500)}
	}
	return out, json.Unmarshal(data, &out)
}

// Handle serves a JSON call from members.
func Handle[In, Out any](n *Network, path string, fn func(context.Context, In) (Out, error)) {
	n.Mux.Handle("POST "+path, Handler(maxCallBytes, func(r *http.Request, in In) (Out, error) { return fn(r.Context(), in) }))
}

// Handler serves a JSON call whose request has at most limit bytes.
func Handler[In, Out any](limit int64, fn func(*http.Request, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit)).Decode(&in); err != nil && !errors.Is(err, io.EOF) {
			http.Error(w, "malformed request: "+err.Error(), http.StatusBadRequest)
			return
		}
		out, err := fn(r, in)
		if err != nil {
			refusal := Refusal(err)
			http.Error(w, refusal.Message, refusal.Code)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out) // The caller sees a failed write for itself.
	}
}
