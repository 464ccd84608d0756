package liveness

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
)

const beat = 10 * time.Second

var start = time.Unix(1e9, 0)

func TestAMachineIsVouchedForUntilTwoInquiriesInARowFail(t *testing.T) {
	var l List
	l.Heard("m", start, 0)
	for i, step := range []struct {
		// heard, reached and missed are what happens after the round.
		at        time.Duration
		due       bool
		then, say string
	}{
		{beat, false, "", "map[m:true]"},
		{2 * beat, true, "missed", "map[]"},
		{2 * beat, true, "reached", "map[]"},
		{3 * beat, false, "", "map[]"},
		{4 * beat, true, "missed", "map[]"},
		{4 * beat, true, "missed", "map[m:false]"},
		{6 * beat, false, "", "map[]"},
		{7 * beat, true, "reached", "map[m:true]"},
		{10 * beat, true, "missed", "map[]"},
		{10 * beat, true, "heard", "map[]"},
		{12 * beat, true, "missed", "map[]"},
	} {
		absent := l.Round(slices.Values([]string{"m"}), start.Add(step.at), beat)
		if step.then == "heard" {
			l.Heard("m", start.Add(step.at), 0)
		}
		if step.then != "" {
			l.Answer("m", step.then == "reached")
		}
		if due, say := len(absent) == 1 && absent[0].Due, fmt.Sprint(l.Verdicts()); due != step.due || say != step.say {
			t.Fatalf("step %d: due is %v, and the verdicts are %s", i, due, say)
		}
	}
	l.Reset()
	if !l.Verdicts()["m"] {
		t.Error("a new term was not told")
	}
	if l.Round(slices.Values([]string{}), start, beat); len(l.machines) > 0 {
		t.Error("a machine that is gone is remembered")
	}
}

func TestAFleetThatFallsSilentIsAskedAboutAPartAtATime(t *testing.T) {
	var l List
	var fleet []string
	for i := range 4 * perRound {
		fleet = append(fleet, fmt.Sprint(i))
	}
	asked := map[string]bool{}
	for round := 1; round <= 4; round++ {
		for _, a := range l.Round(slices.Values(fleet), start.Add(time.Duration(round)*beat), beat) {
			if a.Due {
				asked[a.UID] = true
				l.Answer(a.UID, false)
			}
		}
		if len(asked) != round*perRound {
			t.Fatalf("%d were asked about in %d rounds", len(asked), round)
		}
	}
	verdicts := l.Verdicts()
	if maps.DeleteFunc(verdicts, func(_ string, vouched bool) bool { return !vouched }); len(verdicts) != len(fleet) {
		t.Errorf("only %d are vouched for", len(verdicts))
	}
}
