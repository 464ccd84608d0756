package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/cluster/peer"
	"github.com/skein-fleet/skein/controld/internal/leader"
)

// forwardPrefix is where the API's leader routes sit on the port between servers.
const forwardPrefix = "/forwarded"

// forward passes a request to the leader, with the user's own credential.
func (s *Server) forward(ctx context.Context, r *request, id string) error {
	header := http.Header{}
	copyHeaders(header, r.Header, "Authorization", "Content-Type", "Accept")
	resp, err := s.Node.Network.Send(ctx, id, r.Method, forwardPrefix+r.URL.RequestURI(), header, r.body)
	var answer []byte
	if err == nil {
		defer resp.Body.Close()
		answer, err = io.ReadAll(resp.Body)
	}
	switch {
	case errors.Is(err, peer.ErrNotSent), err != nil && r.Method == http.MethodGet, err == nil && resp.StatusCode == peer.StatusAskAgain:
		return leader.ErrNotLeading
	case err != nil:
		return cluster.ErrInDoubt
	}
	copyHeaders(r.w.Header(), resp.Header, "Content-Type", "Warning")
	r.limitAnswer()
	r.w.WriteHeader(resp.StatusCode)
	_, _ = r.w.Write(answer) // The client has gone, and there is nobody to tell.
	return nil
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		to[name] = from[name]
	}
}

// forwarded serves what forward sent. The other server has already confirmed the quorum.
func (s *Server) forwarded(r *request, rt route) (err error) {
	// The other server may be of a release that checked less.
	if err = cmp.Or(checkQuery(r.Request), r.readBody(rt)); err != nil {
		return err
	}
	if loop := s.Node.Loop(); loop == nil {
		err = leader.ErrNotLeading
	} else if r.user, err = authorise(s.Node.Store.View(), r.Request, rt.role); err == nil {
		err = s.lead(r, rt, loop)
	}
	if errors.Is(err, leader.ErrNotLeading) {
		r.w.WriteHeader(peer.StatusAskAgain)
		return nil
	}
	return err
}
