//go:build linux

package boot

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// boot runs the script on a pretend host whose only programs are a few real
// basics and the given shell stubs. It returns all that the script printed.
func boot(t *testing.T, stubs map[string]string) (output string) {
	t.Helper()
	root := t.TempDir()
	for _, name := range []string{"mkdir", "rm", "cat", "mktemp", "install", "sha256sum"} {
		if err := os.Symlink(must(exec.LookPath(name)), filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	stubs["systemctl"], stubs["uname"], stubs["sleep"] = `echo systemctl "$@"`, "echo aarch64", ":"
	for name, body := range stubs {
		if err := os.WriteFile(filepath.Join(root, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	script := strings.NewReplacer("/etc/skein", root+"/etc", "/var/lib/cloud/scripts", root, "-le 90", "-le 2").Replace(must(bootScript(input(""))))
	path := filepath.Join(root, "boot.sh")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("/bin/sh", path)
	cmd.Env = []string{"PATH=" + root, "TMPDIR=" + root}
	output = string(must(cmd.CombinedOutput())) // waits for the background retries too

	join := filepath.Join(root, "etc", "agent-join")
	if got, mode := string(must(os.ReadFile(join))), must(os.Stat(join)).Mode(); got != "SKEIN_JOIN=tok$en`1`\n" || mode != 0o600 {
		t.Errorf("join file %q with mode %v", got, mode)
	}
	_, err := os.Stat(filepath.Join(root, "per-boot", "skein-agent.sh"))
	if again, running := err == nil, strings.HasSuffix(output, started); again == running {
		t.Errorf("the agent was started: %t; the script runs at the next boot: %t", running, again)
	}
	return output
}

// download is a stub for curl or wget that sets $url and $file, then runs body.
func download(body string) string { return `for arg; do file=$url url=$arg; done; ` + body }

const started = "systemctl enable skein-agent.service\nsystemctl start --no-block skein-agent.service\n"

func TestAgentInTheImageIsOnlyStarted(t *testing.T) {
	if got := boot(t, map[string]string{"skein-agent": ":"}); got != started {
		t.Errorf("got %q", got)
	}
}

func TestPackageComesFromTheFirstServerThatHasIt(t *testing.T) {
	for _, host := range []struct{ format, installer, fetcher string }{{"deb", "dpkg", "curl"}, {"rpm", "rpm", "wget"}} {
		got := boot(t, map[string]string{
			host.installer: "echo installed",
			host.fetcher:   download(`[ "$url" = "https://[::1]:7441/v1/packages/` + digest(host.format) + `" ] && printf ` + host.format + ` >"$file"`),
		})
		if got != "installed\n"+started {
			t.Errorf("%s: got %q", host.format, got)
		}
	}
}

func TestBusyPackageManagerIsRetried(t *testing.T) {
	got := boot(t, map[string]string{
		"curl": download(`printf deb >"$file"`),
		"dpkg": `echo >>"$TMPDIR/tries"; [ "$(cat "$TMPDIR/tries"; echo .)" = "$(printf '\n\n\n.')" ]`,
	})
	if !strings.HasSuffix(got, "retrying in the background\n"+started) {
		t.Errorf("got %q", got)
	}
}

func TestWrongDigestInstallsNothingAndSaysSo(t *testing.T) {
	got := boot(t, map[string]string{"dpkg": "echo dpkg", "curl": download(`printf other >"$file"`)})
	if !strings.Contains(got, "wrong SHA-256 digest") || strings.Contains(got, "dpkg") || strings.Contains(got, "systemctl") {
		t.Errorf("got %q", got)
	}
}
