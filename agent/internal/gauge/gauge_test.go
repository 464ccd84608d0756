package gauge

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/agent/internal/output"
)

func TestCPUAndMemory(t *testing.T) {
	m := Meter{Proc: t.TempDir()}
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(m.Proc, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var last procfs.CPUStat
	write("stat", "cpu  1000 0 0 9000 0 0 0 0 0 0\n")
	_, _ = m.cpu(&last)
	write("stat", "cpu  1400 100 100 9100 100 0 100 100 400 0\n")
	if busy, err := m.cpu(&last); busy != 80 || err != nil {
		t.Errorf("cpu is %v, %v", busy, err)
	}
	if _, err := m.cpu(&last); err == nil {
		t.Error("counters that stand still gave a reading")
	}
	write("meminfo", "MemTotal: 1000 kB\nMemFree: 10 kB\nMemAvailable: 250 kB\n")
	if used, err := m.memory(); used != 75 || err != nil {
		t.Errorf("memory is %v, %v", used, err)
	}
}

func TestExec(t *testing.T) {
	m := Meter{Commands: command.Runner{StateDir: t.TempDir(), Log: &output.Log{}}}
	for script, want := range map[string]string{
		`printf ' 7.5\r\n\n'; echo noise >&2`: "7.5 <nil>", "printf 3": "3 <nil>",
		"true": "one number", "echo 1; echo 2": "one number", "echo NaN": "one number", "echo PRIVATE": "one number", "echo 4; echo PRIVATE >&2; exit 3": "failed",
	} {
		if got := fmt.Sprint(m.exec(t.Context(), []string{"sh", "-c", script}, time.Minute)); !strings.Contains(got, want) || strings.Contains(got, "PRIVATE") {
			t.Errorf("%s: %s, want %s", script, got, want)
		}
	}
}
