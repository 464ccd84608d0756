package state

import (
	"slices"

	memdb "github.com/hashicorp/go-memdb"

	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Run is one start of a job or of a release command, or the record that there was none.
// It is committed before any agent hears of it, and its name is the agent's id for it.
type Run struct {
	Key
	v1.Run `json:"run"`
	// Of is the job, or the fleet whose release it is.
	Of    v1.Ref `json:"of"`
	Fleet v1.Ref `json:"fleet"`
	// MachineUID is empty if nothing was started.
	MachineUID string      `json:"machineUID,omitempty"`
	Command    []string    `json:"command,omitempty"`
	Timeout    v1.Duration `json:"timeout,omitempty"`
	// Revision is the hash of the revision that a release command prepares.
	Revision string `json:"revision,omitempty"`
	// Epoch is the cluster's at the start. In any other, nobody knows whether the order has been carried out.
	Epoch uint64 `json:"epoch"`
	// Tail is the end of its output, which outlives its machine.
	Tail string `json:"tail,omitempty"`
}

// PendingRelease is on a revision whose release command has yet to succeed.
type PendingRelease struct {
	// Epoch is the cluster's when an operator last asked for it.
	Epoch uint64 `json:"epoch"`
	// Forgiven is the last attempt that an operator has asked to follow with another.
	Forgiven int32 `json:"forgiven,omitempty"`
}

var (
	byOrigin  = &memdb.IndexSchema{Name: "origin", Indexer: indexer(func(r Record) string { return fleetKey(r.(*Run).Of) })}
	byRunning = &memdb.IndexSchema{Name: "running", Indexer: indexer(func(r Record) string {
		if run := r.(*Run); run.Outcome == host.RunRunning {
			return run.MachineUID
		}
		return ""
	})}

	// CommandRuns sort by name in the order of their starts.
	CommandRuns = table[Run]("commandRun", byOrigin, byRunning).since(3)
)

// RunsOf returns the runs of a job, or of a fleet's release command, oldest first.
func RunsOf(r Reader, of v1.Ref) []*Run { return CommandRuns.by(r, byOrigin, fleetKey(of)) }

// RunningOn returns the runs that a machine is ordered to make.
func RunningOn(r Reader, m *v1.Machine) []*Run { return CommandRuns.by(r, byRunning, string(m.UID)) }

// Running returns all the runs that machines are ordered to make. The others sort before them in the index.
func Running(r Reader) []*Run {
	return slices.Collect(CommandRuns.each(r, must(r.reader().LowerBound(CommandRuns.name, byRunning.Name, "\x01"))))
}

// ForgetRuns deletes the history of a job or a fleet. A command that is running is left to end.
func ForgetRuns(d *Draft, of v1.Ref) {
	for _, run := range RunsOf(d, of) {
		CommandRuns.Delete(d, run.Name)
	}
}
