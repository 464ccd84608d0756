package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// Job runs a command on a fleet's ready machines, on a schedule or with `skein job run`.
type Job struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Spec is the wanted state.
	Spec JobSpec `json:"spec"`
	// Status is the observed state. Skein writes it.
	Status JobStatus `json:"status,omitzero"`
}

// JobSpec says what runs, where and when.
type JobSpec struct {
	// Fleet names a pool, deployment or set.
	Fleet string `json:"fleet"`
	// Command is the program and its arguments. It runs in the environment of the fleet's application, or else in its bundle's folder. No shell is involved.
	Command []string `json:"command"`
	// Schedule says when it runs. Left out, only `skein job run` starts it.
	Schedule *JobSchedule `json:"schedule,omitempty"`
	// Machines is One (the default) or All.
	Machines JobMachines `json:"machines,omitempty"`
	// Timeout ends a run, and bounds how long it holds its machine's drain. Default 1h.
	Timeout Duration `json:"timeout,omitempty"`
	// Retries is how many more times a run that has failed is started. One whose outcome is unknown never is. Default 0.
	Retries int32 `json:"retries,omitempty"`
}

// JobSchedule names moments by a cron line.
type JobSchedule struct {
	// Cron is a cron line, such as "0 3 * * *".
	Cron string `json:"cron"`
	// TimeZone is a name such as Europe/Berlin. Default UTC.
	TimeZone string `json:"timeZone,omitempty"`
}

// JobMachines says on how many machines a job runs.
type JobMachines string

// The choices of machines.
const (
	JobOnOne JobMachines = "One"
	JobOnAll JobMachines = "All"
)

// JobStatus is the observed state of a job.
type JobStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Next is the first scheduled moment that has no id yet.
	Next *metav1.Time `json:"next,omitempty"`
	// Current is the run that is waiting or under way.
	Current *JobRound `json:"current,omitempty"`
	// Last is the latest run that has ended.
	Last *JobRound `json:"last,omitempty"`
	// LastSuccess is when a run last succeeded on all its machines.
	LastSuccess *metav1.Time `json:"lastSuccess,omitempty"`
	// Missed is the latest scheduled moment that got no run. A run that is due later clears it, if it succeeds.
	Missed *JobMiss `json:"missed,omitempty"`
	// Fleet is what spec.fleet names, while that exists.
	Fleet Ref `json:"fleet,omitzero"`
	// Epoch is the cluster's when next was worked out. A restore changes it.
	Epoch int64 `json:"epoch,omitempty"`
	// Waiting says what holds the job back, and what went wrong.
	Waiting []Wait `json:"waiting,omitempty"`
}

// JobRound is one scheduled moment, or one order, with all its machines and retries.
type JobRound struct {
	// ID names it. A scheduled moment's is its time in UTC.
	ID string `json:"id"`
	// Due is when it was to start.
	Due metav1.MicroTime `json:"due"`
	// Epoch is the cluster's when it got its id. After a restore it starts nothing further.
	Epoch int64 `json:"epoch,omitempty"`
	// Ordered is true if an operator asked for it.
	Ordered bool `json:"ordered,omitempty"`
	// Outcome is empty until it starts, and then Running, Succeeded, Failed or Unknown.
	Outcome RunOutcome `json:"outcome,omitempty"`
	// Message says how it failed.
	Message string `json:"message,omitempty"`
}

// JobMiss is a scheduled moment that got no run.
type JobMiss struct {
	// At is when Skein gave it up.
	At metav1.MicroTime `json:"at"`
	// Message names the moment, and says why.
	Message string `json:"message"`
}

// ActionRun starts a run of a job.
const ActionRun Action = "run"

// RunOutcome is [host.RunOutcome].
type RunOutcome = host.RunOutcome

// Run is one start of a job or of a release command, on one machine.
type Run struct {
	// ID is shared by the machines and the retries of one scheduled moment or order.
	ID string `json:"id"`
	// Machine is empty if nothing was started.
	Machine string `json:"machine"`
	// Attempt is 1, and then counts the retries.
	Attempt int32 `json:"attempt,omitempty"`
	// Started is when the order was given, or the moment that was skipped.
	Started metav1.MicroTime `json:"started"`
	// Ended is null while it runs.
	Ended *metav1.MicroTime `json:"ended"`
	// ExitCode is null unless the command exited by itself.
	ExitCode *int `json:"exitCode"`
	// Outcome is Running, Succeeded, Failed, Unknown or Skipped.
	Outcome RunOutcome `json:"outcome"`
	// Message says why there is no exit code.
	Message string `json:"message,omitempty"`
}

// Release is a command that runs once for each new revision, on one machine, before any machine serves that revision.
type Release struct {
	// Command is the program and its arguments. It runs with the new application's code and environment, or else in the new bundle's folder. No shell is involved.
	Command []string `json:"command"`
	// Timeout ends it, which stops the rollout. Default 10m.
	Timeout Duration `json:"timeout,omitempty"`
}

// ReleaseOf returns nil for a fleet with no release command.
func ReleaseOf(o Owner) *Release {
	if spec := o.RolloutSpec(); spec != nil {
		return spec.Release
	}
	return nil
}

// AfterOf names the fleets whose rollouts a fleet's changes wait for.
func AfterOf(o Owner) []string {
	if spec := o.RolloutSpec(); spec != nil {
		return spec.After
	}
	return nil
}
