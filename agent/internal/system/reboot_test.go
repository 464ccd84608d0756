package system

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAHostSaysWhetherItNeedsARebootOrThatItCannotTell(t *testing.T) {
	const asks = "echo 'Reboot is required to fully utilize these updates.'; exit 1"
	defer func(paths []string) { flagWriters = paths }(flagWriters)
	for _, c := range []struct {
		program, script string
		want, known     bool
	}{
		{"needs-restarting", asks, true, true},
		{"dnf", asks, true, true},
		{"dnf", "echo 'Reboot should not be necessary.'", false, true},
		{"dnf", "echo 'No such command: needs-restarting.' >&2; exit 1", false, false},
		{"needrestart", "echo NEEDRESTART-VER: 3.6; echo NEEDRESTART-KSTA: 3", true, true},
		{"needrestart", "echo NEEDRESTART-KSTA: 1", false, true},
		{"needrestart", "echo NEEDRESTART-KSTA: 0", false, false},
		{"hook", "", false, true},
		{"another", asks, false, false},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		flagWriters = []string{filepath.Join(dir, "hook")}
		if err := os.WriteFile(filepath.Join(dir, c.program), []byte("#!/bin/sh\n"+c.script), 0o700); err != nil {
			t.Fatal(err)
		}
		if got, err := NeedsReboot(t.Context()); got != c.want || (err == nil) != c.known {
			t.Errorf("%s with %q: got %t, %v", c.program, c.script, got, err)
		}
	}
}
