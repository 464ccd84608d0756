package hub

import (
	"testing"

	"github.com/skein-fleet/skein/internal/version"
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
