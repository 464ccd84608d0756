// Package control lets one skein-sandbox process act on the sandbox that
// another is running. They meet through a file in the sandbox's folder, which
// only its owner can read.
package control

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

const (
	addressFile = "control.json"
	patience    = 30 * time.Second
)

// Request asks for a Fault or, if that is nil, for an Action.
type Request struct {
	Fault  *linodesim.Fault
	Action string
	Target string
}

type address struct{ URL, Secret string }

// Serve accepts requests for a rig until the returned function is called.
func Serve(r *rig.Rig) (stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	own := address{URL: "http://" + listener.Addr().String(), Secret: rand.Text()}
	server := &http.Server{Handler: handler(r, own.Secret), ReadHeaderTimeout: patience}
	go func() { _ = server.Serve(listener) }()

	path := filepath.Join(r.Dir, addressFile)
	stop = func() {
		_ = os.Remove(path)
		_ = server.Close()
	}
	content, _ := json.Marshal(own) // Strings always encode.
	if err := os.WriteFile(path, content, 0o600); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func handler(r *rig.Rig, secret string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if subtle.ConstantTimeCompare([]byte(req.Header.Get("Authorization")), []byte(secret)) != 1 {
			http.Error(w, "wrong secret", http.StatusUnauthorized)
			return
		}
		ctx, cancel := context.WithTimeout(req.Context(), patience)
		defer cancel()
		var request Request
		var report string
		err := json.NewDecoder(req.Body).Decode(&request)
		if err == nil {
			report, err = perform(ctx, r, request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, report)
	}
}

// Send carries out a request in the sandbox at dir, and returns its report.
func Send(ctx context.Context, dir string, request Request) (string, error) {
	notRunning := fmt.Errorf("no sandbox is running in %s: start one with `skein-sandbox up`, and use its export line or --dir", dir)
	var peer address
	content, err := os.ReadFile(filepath.Join(dir, addressFile))
	if err != nil || json.Unmarshal(content, &peer) != nil {
		return "", notRunning
	}
	body, _ := json.Marshal(request) // Strings and numbers always encode.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, peer.URL, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", peer.Secret)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", notRunning
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	report := strings.TrimSpace(string(answer))
	if err == nil && resp.StatusCode != http.StatusOK {
		return "", errors.New(report)
	}
	return report, err
}
