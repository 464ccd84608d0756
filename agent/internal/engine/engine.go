// Package engine runs a bundle with Puppet, Ansible or the bundle's own
// programs, and reads a verdict from the run.
//
// Every engine keeps two things apart: names, which may be stored and logged,
// and values, which go only into Findings.Diff.
package engine

import (
	"context"
	"fmt"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// Engine is one configuration tool.
type Engine interface {
	// Run adds what it sees to found. It returns nil if the run succeeded, with
	// or without changes, and otherwise an error that holds no values.
	Run(ctx context.Context, job Job, found *Findings) error
}

// BusyError says that something else is configuring the machine, and that
// nothing was run.
type BusyError struct{ Reason string }

func (e *BusyError) Error() string { return e.Reason }

// Set holds one of each engine. Its zero value is ready, for one run at a time.
type Set struct{ puppet puppet }

// Get returns the named engine.
func (s *Set) Get(name host.Engine) (Engine, error) {
	switch name {
	case host.EnginePuppet:
		return &s.puppet, nil
	case host.EngineAnsible:
		return ansible{}, nil
	case host.EngineExec:
		return programs{}, nil
	}
	return nil, fmt.Errorf("this agent does not know the engine %q; upgrade skein-agent", name)
}
