package exec

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/internal/agentproto"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// agents answer as their uids say.
type agents struct{ started atomic.Int32 }

func (a *agents) Do(ctx context.Context, uid string, _ agentproto.Task, take func(agentproto.Piece)) error {
	a.started.Add(1)
	if uid == "mute" {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	take(agentproto.Piece{Done: true})
	return map[string]error{"away": ErrNotLinked, "old": ErrTooOld, "lost": ErrLost}[uid]
}

func machines(uids ...string) (list []*v1.Machine) {
	for i, uid := range uids {
		m := &v1.Machine{}
		m.Name, m.UID = strconv.Itoa(i), types.UID(uid)
		list = append(list, m)
	}
	return list
}

func TestEachMachineGetsOneResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, got := &agents{}, ""
		frozen := func() error { return map[int32]error{5: errors.New("frozen")}[a.started.Load()] }
		Run(t.Context(), a, machines("well", "away", "old", "lost", "mute", "well"), v1.ExecRequest{Parallel: 1, Timeout: v1.Duration(time.Minute)}, frozen, func(e v1.ExecEvent) {
			if e.Result != nil {
				word, _, _ := strings.Cut(e.Result.Error, ":")
				got += e.Result.Machine + word + " "
			}
		})
		if want := "0 1Unreachable 2AgentTooOld 3Unknown 4Unknown 5NotStarted "; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAStalledReaderStopsFurtherStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, reading := &agents{}, make(chan struct{})
		go Run(t.Context(), a, machines(make([]string, 100)...), v1.ExecRequest{Parallel: 7}, func() error { return nil }, func(e v1.ExecEvent) {
			if e.Result != nil {
				<-reading
			}
		})
		if synctest.Wait(); a.started.Load() > 7 {
			t.Errorf("%d were started", a.started.Load())
		}
		close(reading)
		if synctest.Wait(); a.started.Load() != 100 {
			t.Errorf("only %d were started in the end", a.started.Load())
		}
	})
}

func TestFailuresKeepTheValuesThatThePreviousReleaseCompares(t *testing.T) {
	released := []Failure{"its agent is not connected", "its agent is of the first release, and must be upgraded by hand once", "the connection to its agent was lost"}
	if got := []Failure{ErrNotLinked, ErrTooOld, ErrLost}; !slices.Equal(got, released) {
		t.Errorf("they are %#v", got)
	}
}
