package link

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/skein-fleet/skein/agent/internal/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/chans"
)

// open upgrades a request to a link, renewing first if the certificate has lapsed.
func (l *Link) open(ctx context.Context, server string) (io.ReadWriteCloser, error) {
	body, err := l.call(ctx, http.MethodGet, server, agentproto.PathLink, nil)
	if answered(err, http.StatusUnauthorized) {
		if err := l.renew(ctx, server); err != nil {
			return nil, fmt.Errorf("renew the certificate: %w", err)
		}
		body, err = l.call(ctx, http.MethodGet, server, agentproto.PathLink, nil)
	}
	if err != nil {
		return nil, err
	}
	stream, ok := body.(io.ReadWriteCloser)
	if !ok {
		return nil, errors.Join(errors.New("the server did not upgrade the connection"), body.Close())
	}
	return stream, nil
}

// converse uses a link until either direction fails or ctx ends.
func (l *Link) converse(ctx context.Context, server string, stream io.ReadWriteCloser) {
	l.complaint = ""
	l.Log.Info("connected", "server", server)
	session, end := context.WithCancelCause(ctx)
	retime := make(chan struct{}, 1)
	var sending sync.WaitGroup
	context.AfterFunc(session, func() { stream.Close() })
	sending.Go(func() { end(l.send(session, stream, retime)) })
	end(l.receive(server, stream, retime))
	sending.Wait()
	if ctx.Err() != nil {
		return
	}
	reason := context.Cause(session)
	if errors.Is(reason, os.ErrDeadlineExceeded) {
		reason = fmt.Errorf("silent for %s", l.silence())
	}
	l.Log.Info("lost the server; trying another", "server", server, "reason", reason)
	l.OnEvent(Event{Server: server})
}

func (l *Link) receive(server string, stream io.Reader, retime chan<- struct{}) error {
	reader := bufio.NewReader(stream)
	for {
		message, err := agentproto.Read[agentproto.FromServer](reader)
		if err != nil {
			return err
		}
		if message.Cluster != nil {
			l.learn(*message.Cluster, retime)
		}
		if message != (agentproto.FromServer{}) {
			l.OnEvent(Event{Server: server, Message: &message})
		}
	}
}

func (l *Link) learn(cluster agentproto.Cluster, retime chan<- struct{}) {
	before := l.heartbeat()
	err := l.Store.Update(func(s *state.State) {
		if len(cluster.Endpoints) == 0 {
			cluster.Endpoints = s.Cluster.Endpoints
		}
		s.Cluster = cluster
	})
	if err != nil {
		l.Log.Error("cannot save the list of servers", "error", err)
	}
	if l.heartbeat() != before {
		chans.Wake(retime)
	}
}

func (l *Link) untilBeat() time.Duration { return agentproto.UntilBeat(time.Now(), l.heartbeat()) }

func (l *Link) send(ctx context.Context, stream io.Writer, retime <-chan struct{}) error {
	// Nobody waits any longer for answers to the last link's questions.
	for len(l.answers) > 0 {
		<-l.answers
	}
	if len(l.samples) > 0 { // They would pass for fresh.
		<-l.samples
	}
	sent := l.latestReport()
	err := agentproto.Write(stream, agentproto.FromAgent{Report: sent})
	beat := time.NewTimer(l.untilBeat())
	defer beat.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-retime:
			beat.Reset(l.untilBeat())
		case <-beat.C:
			beat.Reset(l.untilBeat())
			err = agentproto.Write(stream, agentproto.FromAgent{})
		case answer := <-l.answers:
			err = agentproto.Write(stream, agentproto.FromAgent{Answer: &answer})
		case piece := <-l.pieces:
			err = agentproto.Write(stream, agentproto.FromAgent{Piece: &piece})
		case samples := <-l.samples:
			err = agentproto.Write(stream, agentproto.FromAgent{Samples: &samples})
		case <-l.reported:
			if report := l.latestReport(); !reflect.DeepEqual(report, sent) {
				sent = report
				err = agentproto.Write(stream, agentproto.FromAgent{Report: report})
			}
		}
	}
	return err
}
