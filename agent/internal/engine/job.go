package engine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/overlay"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// Job is one run of a bundle.
type Job struct {
	Commands command.Runner
	agentproto.Code
	// Dir is the unpacked bundle.
	Dir string
	// Scratch is a private, empty folder that is removed after the run.
	Scratch string
	DryRun  bool
	// Diff asks for values and diffs.
	Diff bool
	// Overlay runs each program in a throwaway copy of the machine.
	Overlay bool
}

// run runs one of the job's programs, and records what it tried to write in an overlay.
func (j Job) run(ctx context.Context, c command.Command, found *Findings) error {
	if !j.Overlay {
		return j.Commands.Run(ctx, c)
	}
	writes, omitted, err := overlay.Run(ctx, j.Commands, c, j.Scratch)
	for _, write := range writes {
		what := "written by the dry run"
		if write.Removed {
			what = "removed by the dry run"
		}
		found.change(write.Path, what, true)
	}
	found.dropped += omitted
	return err
}

// file returns the full path of something that the bundle must hold.
func (j Job) file(name, field string) (string, error) {
	path := filepath.Join(j.Dir, name)
	if _, err := os.Stat(path); err != nil || !filepath.IsLocal(name) {
		return "", fmt.Errorf("the bundle has no %s; add it, or set %s in the ConfigBundle", name, field)
	}
	return path, nil
}

// variables are the job's facts and the machine's identity, which wins.
func (j Job) variables() map[string]string {
	all := map[string]string{}
	maps.Copy(all, j.Facts)
	maps.Copy(all, j.Commands.Slot)
	all["skein_machine"] = j.Commands.Machine
	all["skein_instance_id"] = strconv.Itoa(j.Commands.InstanceID)
	all["skein_region"] = j.Commands.Region
	return all
}

// FactEnvironment gives each fact to a bundle's program as SKEIN_FACT_NAME.
func (j Job) FactEnvironment() []string {
	var env []string
	for name, value := range j.Facts {
		env = append(env, "SKEIN_FACT_"+strings.ToUpper(name)+"="+value)
	}
	return env
}
