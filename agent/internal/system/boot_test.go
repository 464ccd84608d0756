package system

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyRedHatsOwnAnswerAsksForAReboot(t *testing.T) {
	const asks = "echo 'Reboot is required to fully utilize these updates.'; exit 1"
	for _, c := range []struct {
		program, script string
		want            bool
	}{
		{"needs-restarting", asks, true},
		{"dnf", asks, true},
		{"dnf", "echo 'Reboot should not be necessary.'", false},
		{"dnf", "echo 'No such command: needs-restarting.' >&2; exit 1", false},
		{"another", asks, false},
	} {
		dir := t.TempDir()
		t.Setenv("PATH", dir)
		if err := os.WriteFile(filepath.Join(dir, c.program), []byte("#!/bin/sh\n"+c.script), 0o700); err != nil {
			t.Fatal(err)
		}
		if got := NeedsRestarting(t.Context()); got != c.want {
			t.Errorf("%s with %q: got %t", c.program, c.script, got)
		}
	}
}
