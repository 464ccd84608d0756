package v1

import "time"

// The defaults of an ExecRequest.
const (
	DefaultExecParallel = 100
	DefaultExecTimeout  = 10 * time.Minute
)

// ExecRequest runs a program on machines, as the agent's user and with no shell.
type ExecRequest struct {
	// Command is the program and its arguments.
	Command []string `json:"command"`
	// Parallel is how many machines run it at once. Zero means DefaultExecParallel.
	Parallel int `json:"parallel,omitempty"`
	// MaxFailures stops further starts once this many machines have failed; zero stops at the first, as one does. Left out, nothing stops them.
	MaxFailures *int `json:"maxFailures,omitempty"`
	// Timeout ends the program on each machine. Zero means DefaultExecTimeout.
	Timeout Duration `json:"timeout,omitempty"`
}

// ExecEvent is one line of the answer to an ExecRequest. An empty one only shows that the server lives.
type ExecEvent struct {
	// Machines, in the first event, names all that the command is for.
	Machines []string `json:"machines,omitempty"`
	// Started names a machine that is about to be sent the command.
	Started string `json:"started,omitempty"`
	// Result comes once for each machine.
	Result *ExecResult `json:"result,omitempty"`
}

// ExecResult is how a command ended on one machine.
type ExecResult struct {
	Machine string `json:"machine"`
	// ExitCode is -1 unless the program exited by itself.
	ExitCode int    `json:"exitCode"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
	// Error says why there is no exit code. It begins with an ExecFailure and a colon.
	Error string `json:"error"`
	// Truncated is true if the end of a stream was dropped.
	Truncated bool `json:"truncated,omitempty"`
}

// Succeeded reports whether the program exited 0.
func (r ExecResult) Succeeded() bool { return r.ExitCode == 0 && r.Error == "" }

// ExecFailure is why a command has no exit code.
type ExecFailure string

// The failures. After the first three, the command is known not to have run.
const (
	ExecUnreachable ExecFailure = "Unreachable"
	ExecAgentTooOld ExecFailure = "AgentTooOld"
	ExecNotStarted  ExecFailure = "NotStarted"
	ExecFailed      ExecFailure = "Failed"
	ExecTimedOut    ExecFailure = "TimedOut"
	ExecInterrupted ExecFailure = "Interrupted"
	ExecUnknown     ExecFailure = "Unknown"
)

// On returns the result of a machine that failed in this way.
func (f ExecFailure) On(machine, why string) ExecResult {
	return ExecResult{Machine: machine, ExitCode: -1, Error: string(f) + ": " + why}
}

// LogEvent is one line of a stream of logs. An empty one only shows that the server lives.
type LogEvent struct {
	Text string `json:"text,omitempty"`
	// Tail is true if a run's machine cannot give its output, and Text is only the end of it.
	Tail bool `json:"tail,omitempty" level:"3"`
	// Done marks the last event, and Error says why it came early.
	Done  bool   `json:"done,omitempty"`
	Error string `json:"error,omitempty"`
}
