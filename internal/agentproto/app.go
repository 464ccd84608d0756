package agentproto

import (
	"time"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// Variables are the values that an application takes from Secrets, by name. They are not kept in the agent's own state.
type Variables map[string][]byte

// Artifact is an image or a program that a machine keeps on its disk.
type Artifact struct {
	Digest string `json:"digest"`
	// Repository is an image's, with its registry and with no tag. It is empty for a program, which is a bundle.
	Repository string `json:"repository,omitempty"`
	// Login is not kept in the agent's own state.
	Login *Login `json:"login,omitempty"`
}

// Login opens a registry.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// Fetched is how an Artifact stands. One that is on its way, and has not kept failing, has no entry.
type Fetched struct {
	Digest string `json:"digest"`
	// Failure says why several tries in a row have failed. The agent keeps trying. Empty means that it is on the disk.
	Failure string `json:"failure,omitempty"`
}

// Fetch returns how an artifact stands, or false if the agent has not said.
func (r *Report) Fetch(digest string) (Fetched, bool) {
	if r != nil {
		for _, f := range r.Fetched {
			if f.Digest == digest {
				return f, true
			}
		}
	}
	return Fetched{}, false
}

// AppFailure says why the application that the orders have does not keep running. Ready is then false.
type AppFailure struct {
	// Revision is that of the orders under which it was started.
	Revision string `json:"revision"`
	// Crashing is true if it starts and exits again and again, and false if it cannot be started.
	Crashing bool `json:"crashing,omitempty"`
	// Message names the cause, with the application's last lines. It does not change with each restart.
	Message string `json:"message"`
}

// Run orders a job's run or a release command. The agent starts each ID at most once,
// whatever crashes, and only from orders that a server has just given. A run whose order goes is left to end.
type Run struct {
	ID string `json:"id"`
	// Of names the job, or the fleet whose release it is.
	Of      string        `json:"of"`
	Command []string      `json:"command"`
	Timeout host.Duration `json:"timeout"`
	// App and Variables are what it runs in, which for a release is not yet the machine's own.
	App       *host.App `json:"app,omitempty"`
	Variables Variables `json:"variables,omitempty"`
	// Without App, it runs in Code's folder, after that bundle's setup. With neither, it runs in /.
	Code *Code `json:"code,omitempty"`
	// AskOnly forbids the start, since a restored cluster cannot tell who had the order. An agent that never did answers Unknown.
	AskOnly bool `json:"askOnly,omitempty"`
}

// MaxRunTail bounds the Tail of a RunReport.
const MaxRunTail = 8 << 10

// RunReport is the state of a run that is in the orders, or that is still running.
type RunReport struct {
	ID string `json:"id"`
	Of string `json:"of"`
	// Outcome is Running, Succeeded, Failed or Unknown.
	Outcome host.RunOutcome `json:"outcome"`
	// ExitCode is nil unless the command exited by itself.
	ExitCode *int `json:"exitCode,omitempty"`
	// Message says why there is no exit code.
	Message string `json:"message,omitempty"`
	// Ended is by the machine's clock.
	Ended time.Time `json:"ended,omitzero"`
	// Tail is the end of its output, with Secrets masked. It comes with the end.
	Tail string `json:"tail,omitempty"`
}

// Run returns how a run stands, or nil if the agent has not said.
func (r *Report) Run(id string) *RunReport {
	if r != nil {
		for i := range r.Runs {
			if r.Runs[i].ID == id {
				return &r.Runs[i]
			}
		}
	}
	return nil
}
