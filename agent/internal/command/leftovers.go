package command

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

const (
	// unfinishedDir holds a file for each program that is running, named by its mark.
	unfinishedDir = "unfinished"
	// markVariable follows a program's children even into sessions of their own.
	markVariable = "SKEIN_COMMAND_ID"
	// deathWait bounds the wait for a killed process. One that the kernel keeps
	// longer runs none of its own code again.
	deathWait = 5 * time.Second
)

// trace lets a later agent find what a program started. It is not synced,
// since no process outlasts a power cut, and a full disk must not stop a drain.
type trace struct{ stateDir, mark string }

// group finds the children that cleared their environment. A group's number can
// be used again, so the rest must match too.
type group struct {
	ID, Session    int
	Boot, StateDir string
}

func newTrace(stateDir string) trace {
	t := trace{stateDir, rand.Text()}
	_ = os.Mkdir(filepath.Dir(t.path()), 0o700)
	_ = os.WriteFile(t.path(), nil, 0o600)
	return t
}

func (t trace) path() string     { return filepath.Join(t.stateDir, unfinishedDir, t.mark) }
func (t trace) variable() string { return markVariable + "=" + t.mark }
func (t trace) remove()          { _ = os.Remove(t.path()) }

func (t trace) started(pid int) {
	session, _ := unix.Getsid(0)
	data, _ := json.Marshal(group{pid, session, bootID(), t.stateDir})
	_ = os.WriteFile(t.path(), data, 0o600)
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// EndLeftovers ends whatever was started by programs that were still running
// when an earlier agent died, and returns how many processes that was. What a
// finished program left running is the workload, and stays.
func EndLeftovers(stateDir string) int {
	entries, _ := os.ReadDir(filepath.Join(stateDir, unfinishedDir)) // There is none before the first program.
	ended := 0
	for _, entry := range entries {
		t := trace{stateDir, entry.Name()}
		ended += t.end(syscall.SIGTERM, grace)
		t.remove()
	}
	return ended
}

// end sends each process the first signal, and kills those that outlast the patience.
func (t trace) end(first syscall.Signal, patience time.Duration) int {
	var own group
	if data, err := os.ReadFile(t.path()); err != nil || json.Unmarshal(data, &own) != nil || own.Boot != bootID() || own.StateDir != t.stateDir {
		own = group{ID: -1}
	}
	// A process stays known, by its start, even once its parent has gone.
	known := map[int]uint64{}
	for began := time.Now(); time.Since(began) < max(patience, 0)+deathWait; time.Sleep(50 * time.Millisecond) {
		alive := t.survivors(own, known)
		if len(alive) == 0 {
			break
		}
		for _, process := range alive {
			if _, asked := known[process.PID]; time.Since(began) > patience {
				_ = syscall.Kill(process.PID, syscall.SIGKILL) // It may have ended already.
			} else if !asked {
				_ = syscall.Kill(process.PID, first)
			}
			known[process.PID] = process.Starttime
		}
	}
	return len(known)
}

// survivors returns the living processes that bear the mark, are in the group
// or are known, with their descendants.
func (t trace) survivors(own group, known map[int]uint64) (found []procfs.ProcStat) {
	all, _ := procfs.AllProcs() // Without /proc there is nothing to go on.
	children := map[int][]procfs.ProcStat{}
	for _, process := range all {
		stat, err := process.Stat()
		// The program may have been what restarted the agent.
		if err != nil || stat.State == "Z" || stat.PID == os.Getpid() {
			continue
		}
		environment, _ := process.Environ()
		marked := slices.Contains(environment, t.variable()) && slices.Contains(environment, stateDirVariable+"="+t.stateDir)
		// The group's leader died with the agent, so a process with its number is a stranger.
		inGroup := stat.PGRP == own.ID && stat.Session == own.Session && stat.PID != own.ID
		if started, ok := known[stat.PID]; marked || inGroup || ok && started == stat.Starttime {
			found = append(found, stat)
		} else {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found
}
