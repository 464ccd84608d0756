package host

import "time"

// App is the application that each machine runs: an image or a program. Exactly one of image and bundle is set.
type App struct {
	// Image is a container image, which podman runs on the host's network. An apply resolves its tag to a digest.
	Image string `json:"image,omitempty"`
	// Bundle names a ConfigBundle with engine files. Its folder is the program's working directory.
	Bundle string `json:"bundle,omitempty"`
	// Command is the program and its arguments. No shell is involved. With an image it takes the place of both ENTRYPOINT and CMD, and may be left out.
	Command []string `json:"command,omitempty"`
	// Port is the TCP port that it listens on, and is given to it as PORT. Left out, it is ready once it keeps running.
	Port int `json:"port,omitempty"`
	// Health is a path on that port that must answer 200 to 399. Left out, the port must accept a connection.
	Health string `json:"health,omitempty"`
	// Env gives variables. They win over those of envFrom.
	Env map[string]string `json:"env,omitempty"`
	// EnvFrom names Secrets, each of whose keys becomes a variable. A later Secret wins over an earlier one.
	EnvFrom []string `json:"envFrom,omitempty"`
	// PullSecret names a Secret with the keys username and password, for the image's registry.
	PullSecret string `json:"pullSecret,omitempty"`
	// Mounts are paths on the machine that it may use: a folder to write in, such as a slot's volume, or a file to read, such as a discovery file.
	Mounts []string `json:"mounts,omitempty"`
	// StopTimeout is how long it has to end its work after SIGTERM. Default 30s.
	StopTimeout Duration `json:"stopTimeout,omitempty"`
	// Digest is the image's or the bundle's, as this revision pinned it. Skein writes it on owned sets and on machines.
	Digest string `json:"digest,omitempty"`
}

// The keys of a pullSecret.
const (
	PullUsername = "username"
	PullPassword = "password"
)

// MaxVariableBytes is the most that Linux passes in one NAME=VALUE.
const MaxVariableBytes = 128<<10 - 1

// AppCheck is the name of the readiness check that follows from an application.
const AppCheck = "app"

// Check returns the readiness check of the application's port, or false if it has none.
func (a *App) Check() (Check, bool) {
	if a == nil || a.Port == 0 {
		return Check{}, false
	}
	check := Check{Name: AppCheck, Period: Duration(10 * time.Second), Timeout: Duration(5 * time.Second), FailureThreshold: 3}
	if a.Health == "" {
		check.TCP = &Port{Port: a.Port}
	} else {
		check.HTTP = &HTTPCheck{Port: a.Port, Path: a.Health}
	}
	return check, true
}

// RunOutcome is how a run of a job or of a release command stands.
type RunOutcome string

// The outcomes. After Unknown, the command may have done all, some or none of its work.
const (
	RunRunning   RunOutcome = "Running"
	RunSucceeded RunOutcome = "Succeeded"
	RunFailed    RunOutcome = "Failed"
	RunUnknown   RunOutcome = "Unknown"
	RunSkipped   RunOutcome = "Skipped"
)
