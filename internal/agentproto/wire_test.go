package agentproto

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"
)

func TestOnlyAnAgentIsHeldToOneMiB(t *testing.T) {
	long := `{"unknown":"` + strings.Repeat("x", MaxMessageBytes) + "\"}\n"
	if _, err := Read[FromAgent](bufio.NewReader(strings.NewReader(long))); !errors.Is(err, ErrTooLarge) {
		t.Errorf("from an agent: %v", err)
	}
	if _, err := Read[FromServer](bufio.NewReader(strings.NewReader(long))); err != nil {
		t.Errorf("from a server: %v", err)
	}
}

func TestALaterEpochOutranksAnyIndex(t *testing.T) {
	before, restored := &Orders{Epoch: 1, Index: 900}, &Orders{Epoch: 2, Index: 5}
	if !before.OlderThan(restored) || restored.OlderThan(before) || before.OlderThan(before) {
		t.Error("the orders are out of order")
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(`{"report":{"ready":true,"dryRuns":{"a":{"outcome":"Clean"}},"drain":{"id":"d","done":true}}}`)
	f.Add(`{"cluster":{"heartbeat":"10s"},"orders":{"config":{"id":"c","timeout":"1h"}}}`)
	f.Fuzz(func(t *testing.T, line string) {
		survivesTheWire[FromAgent](t, line)
		survivesTheWire[FromServer](t, line)
	})
}

func survivesTheWire[M Message](t *testing.T, line string) {
	message, err := Read[M](bufio.NewReader(strings.NewReader(line + "\n")))
	if err != nil {
		return
	}
	var first, second bytes.Buffer
	writeErr := Write(&first, message)
	again, readErr := Read[M](bufio.NewReader(bytes.NewReader(first.Bytes())))
	if err := errors.Join(writeErr, readErr, Write(&second, again)); err != nil || first.String() != second.String() {
		t.Errorf("%s became %s: %v", &first, &second, err)
	}
}

func TestHeartbeatsKeepTheirPeriodAndFallTogether(t *testing.T) {
	const period, slot = 10 * time.Second, 250 * time.Millisecond
	for _, late := range []time.Duration{0, time.Millisecond, 100 * time.Millisecond, -100 * time.Millisecond} {
		now := time.Unix(1e9, 0).Add(3*slot + late)
		if wait := UntilBeat(now, period); wait != period-late {
			t.Errorf("%s late, it waits %s", late, wait)
		}
	}
}
