//go:build hosts

package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// underQemu runs an arm64 program, which may start itself again, as the server does. The rule for that
// belongs to a user namespace of its own, which needs Linux 6.7, and leaves the host's rules alone.
const underQemu = `#!/bin/sh
exec unshare --user --map-root-user --mount sh -ec '
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  printf %%s ":arm64:M:18:\\xb7\\x00::$(command -v qemu-aarch64):" >/proc/sys/fs/binfmt_misc/register
  exec "$@"' - '%s' "$@"
`

func TestHostTheArm64ProgramsKeepAFleet(t *testing.T) {
	built, wrappers := t.TempDir(), t.TempDir()
	build := exec.Command("make", "-s", "-C", harness.Root(t), "build", "BIN="+built)
	build.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, name := range []string{rig.CLI, rig.Controld, rig.AgentBin} {
		script := fmt.Sprintf(underQemu, filepath.Join(built, name))
		if err := os.WriteFile(filepath.Join(wrappers, name), []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	c := start(t, harness.Options{BinDir: wrappers, Heartbeat: 2 * time.Second})
	m := c.settle(owner{Replicas: 1})[0]
	c.skein("exec deployment/web -- echo hello", "1 machine, exit 0", "hello")
	c.skein("rollout restart deployment/web --wait")
	c.awaitGone(m)
	c.ledger(2, 1)
	c.expectEveryDeleteDrained()
}
