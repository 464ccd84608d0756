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

func TestTheHighestVersionIsOffered(t *testing.T) {
	installed := t.TempDir()
	for _, version := range []string{"1.9.0-1", "1.10.0~rc9-1", "1.10.0~rc10-1", "1.10.0-1.el9", "1.10.0-2ubuntu1", "1.10.0-10", "1.10.0+9.gfff-1", "1.10.0+10.gaaa-1", "1.11"} {
		files := []string{"skein-agent_" + version + "_amd64.deb", "skein-agent-" + version + ".x86_64.rpm"}
		for _, file := range files {
			if err := os.WriteFile(filepath.Join(installed, file), []byte(file), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		s := newShelf(installed, t.TempDir())
		for i, kind := range []string{"deb-amd64", "rpm-amd64"} {
			if got, _ := os.ReadFile(s.paths[s.agent.Digests[kind]]); string(got) != files[i] || s.current[i].SHA256 != s.agent.Digests[kind] {
				t.Errorf("offers %q, want %s", got, files[i])
			}
		}
	}
	if err := os.WriteFile(filepath.Join(installed, "skein-agent_1.12.0_arm64.deb"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if offer := newShelf(installed, t.TempDir()).agent; offer.Version != "1.12.0" || len(offer.Digests) != 1 {
		t.Errorf("beside older kinds, it offers %v", offer)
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
