package boot

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAPackagesVersionComesFromItsName(t *testing.T) {
	for file, want := range map[string]string{
		"skein-agent_1.2.0-1_amd64.deb":            "1.2.0",
		"skein-agent_1.2.0~rc1_arm64.deb":          "1.2.0-rc1",
		"skein-agent-1.2.0+3.gabc123-1.x86_64.rpm": "1.2.0+3.gabc123",
		"skein-agent-1.2.0~rc1-1.aarch64.rpm":      "1.2.0-rc1",
		"skein-agent_amd64.deb":                    version.String(),
	} {
		if got := versionOf(file); got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

func TestAPackageOutlastsItsUpgradeAndADamagedCopyIsNotServed(t *testing.T) {
	installed, kept := t.TempDir(), t.TempDir()
	write := func(path, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	serves := func(s *shelf, sum, want string) {
		t.Helper()
		if got, _ := os.ReadFile(s.paths[sum]); string(got) != want {
			t.Errorf("serves %q, want %q", got, want)
		}
	}
	write(filepath.Join(installed, "skein-agent_amd64.deb"), "old")
	old := newShelf(installed, kept).current[0].SHA256
	write(filepath.Join(installed, "skein-agent_amd64.deb"), "new")
	s := newShelf(installed, kept)
	current := s.current[0].SHA256
	serves(s, old, "old")
	if !slices.Equal(s.retired, []string{s.paths[old]}) {
		t.Errorf("retired: %v", s.retired)
	}
	write(s.paths[old], "olD")
	write(s.paths[current], "n")
	s = newShelf(installed, kept)
	serves(s, old, "")
	serves(s, current, "new")
}

func TestOldPackagesAreKeptForMachinesFromBeforeTheUpgradeThatHaveNotEnrolled(t *testing.T) {
	upgraded := time.Now()
	machine := func(after time.Duration, agent *v1.AgentStatus) []*v1.Machine {
		m := new(v1.Machine)
		m.CreationTimestamp, m.Status.Agent = metav1.NewTime(upgraded.Add(after)), agent
		return []*v1.Machine{m}
	}
	if !mayNeedRetired(machine(-time.Hour, nil), upgraded) || mayNeedRetired(machine(time.Hour, nil), upgraded) || mayNeedRetired(machine(-time.Hour, new(v1.AgentStatus)), upgraded) {
		t.Error("wrong verdict")
	}
}
