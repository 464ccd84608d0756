package task

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
)

func TestLogsAreSentOnlyAsAskedForAndEndWithTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pieces, commands := make(chan agentproto.Piece, 10), command.Runner{Log: &output.Log{}}
		s := &Set{Send: func(_ context.Context, p agentproto.Piece) { pieces <- p }}
		expect := func(want int) {
			t.Helper()
			if synctest.Wait(); len(pieces) != want {
				t.Fatalf("%d pieces were sent, want %d", len(pieces), want)
			}
		}
		s.Handle(t.Context(), agentproto.Task{ID: 1, Logs: &agentproto.Logs{Follow: true}, Hide: []agentproto.SecretFile{{Data: []byte("hunter22")}}}, commands)
		expect(0)
		commands.Log.Printf(output.Config, "hunter22")
		expect(1)
		commands.Log.Printf(output.Config, "second")
		expect(1)
		s.Handle(t.Context(), agentproto.Task{ID: 1, More: true}, commands)
		expect(2)
		if first := <-pieces; first.Stdout != "2000-01-01T00:00:00Z config    [secret]\n" {
			t.Errorf("got %q", first.Stdout)
		}
		s.HangUp()
		s.Wait()
	})
}
