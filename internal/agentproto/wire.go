package agentproto

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/skein-fleet/skein/internal/limits"
)

// MaxMessageBytes bounds a message from an agent. Servers may send more,
// since orders carry Secrets.
const (
	MaxMessageBytes = 1 << 20
	maxOrderBytes   = 64 << 20
)

// ErrTooLarge is returned for a message past its limit.
var ErrTooLarge = errors.New("message is over the size limit")

// Message is either direction's message.
type Message interface{ FromAgent | FromServer }

// Write sends one message in a single write.
func Write[M Message](w io.Writer, m M) error {
	if m == *new(M) {
		_, err := w.Write(heartbeat)
		return err
	}
	return json.NewEncoder(w).Encode(m)
}

// heartbeat is the empty message. Nearly all are, so it goes past the JSON coder.
var heartbeat = []byte("{}\n")

// UntilBeat is the wait for an agent's next heartbeat. It ends on a fortieth of
// the period by the wall clock, so that a server wakes once for many agents.
func UntilBeat(now time.Time, period time.Duration) time.Duration {
	return now.Add(period).Round(period / 40).Sub(now)
}

// Read returns the next message. Unlike a Scanner it keeps no large buffer
// between messages, which matters with thousands of links.
func Read[M Message](r *bufio.Reader) (M, error) {
	var none M
	limit := maxOrderBytes
	if _, fromAgent := any(none).(FromAgent); fromAgent {
		limit = MaxMessageBytes
	}
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		if line == nil && bytes.Equal(part, heartbeat) {
			return none, nil
		}
		if line = append(line, part...); len(line) > limit {
			return none, ErrTooLarge
		}
		if err == nil {
			break
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return none, err
		}
	}
	if limit == MaxMessageBytes && limits.Measure(line).Values > limits.MaxValues {
		return none, ErrTooLarge
	}
	var m M // It is on the heap, which a heartbeat is spared.
	if err := json.Unmarshal(line, &m); err != nil {
		return m, fmt.Errorf("malformed message: %w", err)
	}
	return m, nil
}
