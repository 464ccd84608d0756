package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/agent/internal/job"
	"github.com/skein-fleet/skein/agent/internal/launch"
)

// newLaunch is how the application's unit starts.
func newLaunch() *cobra.Command {
	return &cobra.Command{Use: launch.ExecCommand, Hidden: true, Args: cobra.NoArgs, Run: func(*cobra.Command, []string) {
		cannotStart(launch.Exec())
	}}
}

// newInit is the first process of each container.
func newInit() *cobra.Command {
	return &cobra.Command{Use: launch.InitCommand, Hidden: true, Args: cobra.NoArgs, Run: func(*cobra.Command, []string) {
		status, err := launch.Init()
		if err != nil {
			cannotStart(err)
		}
		os.Exit(status)
	}}
}

func cannotStart(err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(launch.CannotStart)
}

// newKeepRun is the main process of a run's unit.
func newKeepRun() *cobra.Command {
	return &cobra.Command{Use: job.KeepCommand, Hidden: true, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		// Whoever kills the agent by its name does not mean this process.
		_ = os.WriteFile("/proc/self/comm", []byte("skein-run"), 0)
		return job.Keep(cmd.Context())
	}}
}
