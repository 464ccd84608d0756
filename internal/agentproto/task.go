package agentproto

import "github.com/skein-fleet/skein/pkg/api/host"

// MaxPieceBytes bounds each stream of a Piece.
const MaxPieceBytes = 32 << 10

// Task starts, continues or ends something that an operator is waiting for.
// Unlike orders it is sent once and never stored, so it runs at most once.
//
// The agent sends one Piece for the start, and one for each More. A reader that
// stalls therefore holds up the agent, and nothing piles up in a server.
type Task struct {
	ID   uint64 `json:"id"`
	Exec *Exec  `json:"exec,omitempty"`
	Logs *Logs  `json:"logs,omitempty"`
	// Hide has Secrets to mask, for an agent that a freeze may have left without orders.
	Hide   []SecretFile `json:"hide,omitempty"`
	More   bool         `json:"more,omitempty"`
	Cancel bool         `json:"cancel,omitempty"`
}

// Starts reports whether the task is new.
func (t Task) Starts() bool { return t.Exec != nil || t.Logs != nil }

// Exec runs a program, and answers with one Piece. It outlives the link, since
// the loss of a server is no reason to kill a program halfway.
type Exec struct {
	Command []string      `json:"command"`
	Timeout host.Duration `json:"timeout"`
}

// Logs reads the agent's own output, or a unit's journal. It ends with the link.
type Logs struct {
	Unit   string `json:"unit,omitempty"`
	Follow bool   `json:"follow,omitempty"`
	// App reads the application's output instead.
	App bool `json:"app,omitempty" level:"3"`
	// Run reads what is kept of that Run's output, from its start. Following ends with the run, and first waits a while for its order.
	Run string `json:"run,omitempty" level:"3"`
}

// Piece is output of a Task, with Secrets masked.
type Piece struct {
	ID     uint64 `json:"id"`
	Stdout string `json:"stdout,omitempty"`
	Stderr string `json:"stderr,omitempty"`
	// Done marks the last piece, which alone has the fields below.
	Done      bool `json:"done,omitempty"`
	ExitCode  int  `json:"exitCode,omitempty"`
	Truncated bool `json:"truncated,omitempty"`
	TimedOut  bool `json:"timedOut,omitempty"`
	// Error says why a program did not exit by itself, or why there are no logs.
	Error string `json:"error,omitempty"`
}
