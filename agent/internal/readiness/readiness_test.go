package readiness

import (
	"errors"
	"reflect"
	"testing"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

func TestOnlyAPassingCheckIsGivenItsThreshold(t *testing.T) {
	const tries, want = "-+--+---+", "-++++++-+"
	var current status
	for i, try := range tries {
		var err error
		if try == '-' {
			err = errors.New("down")
		}
		if current = current.after(err, 3); current.failing != (want[i] == '-') {
			t.Fatalf("after %s the check is %+v", tries[:i+1], current)
		}
	}
}

func TestEveryCheckIsReportedWithSecretsMasked(t *testing.T) {
	var log output.Log
	log.Hide([]agentproto.SecretFile{{Data: []byte("hunter22\n")}})
	checks := []host.Check{{Name: "a", SystemdUnit: "a"}, {Name: "b", SystemdUnit: "b"}, {Name: "c", SystemdUnit: "c"}, {Name: "d", SystemdUnit: "d"}}
	verdict, _ := Checker{Commands: command.Runner{Log: &log}}.decide(checks, []status{
		{tried: true}, {tried: true, failing: true, shown: "bad hunter22"}, {tried: true, failing: true, shown: "hunter22 too"}, {tried: true, misses: 1, shown: "slow"},
	})
	want := Verdict{
		NotReady: "check b: bad [secret]; also failing: c; to repeat it on the machine: systemctl status -- b", Faltering: "d",
		Checks: []agentproto.CheckResult{
			{Name: "a"}, {Name: "b", Failing: true, Message: "bad [secret]"}, {Name: "c", Failing: true, Message: "[secret] too"}, {Name: "d", Message: "slow"},
		},
	}
	if !reflect.DeepEqual(verdict, want) {
		t.Errorf("got %+v", verdict)
	}
}
