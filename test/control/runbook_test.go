package control

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// runbook holds the shell blocks of a page that have not been run yet, by heading.
type runbook struct {
	c      cluster
	blocks map[string][]string
}

// The rig has written each server's config, so the flags that would write one go.
var configFlags = regexp.MustCompile(` --(advertise|linode-token-file) \S+`)

// follow runs the next block under a heading, after replacing each old text with a new one.
func (r runbook) follow(heading string, oldNew ...string) (output string) {
	c := r.c
	c.t.Helper()
	if len(r.blocks[heading]) == 0 {
		c.t.Fatalf("no block is left under %q", heading)
	}
	block := strings.NewReplacer(oldNew...).Replace(r.blocks[heading][0])
	r.blocks[heading] = r.blocks[heading][1:]
	for line := range strings.Lines(block) {
		command, on, _ := strings.Cut(strings.TrimSpace(line), "  # on ")
		s := c.Server(on)
		switch command {
		case "systemctl stop skein-controld":
			c.StopServers(s)
		case "systemctl restart skein-controld":
			c.StopServers(s)
			fallthrough
		case "systemctl start skein-controld", "systemctl enable --now skein-controld":
			c.StartServers(s)
		default:
			output += r.shell(s, command)
		}
	}
	return output
}

func (r runbook) shell(s *rig.Server, command string) string {
	c := r.c
	c.t.Helper()
	if s != nil {
		command = strings.ReplaceAll(command, "/var/lib/skein", s.DataDir)
	}
	if strings.HasPrefix(command, rig.Controld) {
		command = configFlags.ReplaceAllString(command, "") + " --config " + s.ConfigFile
	}
	cmd := exec.CommandContext(c.Context(), "sh", "-c", command)
	cmd.Dir = c.WorkDir
	cmd.Env = append(os.Environ(), "SKEIN_CONFIG="+c.AdminConfig, "PATH="+harness.BinDir(c.t)+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

func TestTheRunbooksWork(t *testing.T) {
	c := start(t, harness.Options{})
	r := runbook{c, harness.CodeBlocks(t, "sh", "docs/operations.md", "docs/security.md")}
	for range 4 {
		_, err := c.NewServer()
		c.Must(err)
	}
	first := c.settle(1)[0]
	c.Must(mentions(r.follow("Users and roles"), "ci planner"))
	c.Must(mentions(r.follow("Grow to three servers"), "3 of 3 healthy"))
	c.Server("ctl-3").Kill()
	r.follow("Replace a server")
	c.move(c.Server("ctl-2"), 102)
	r.follow("Move a server")
	c.shows("cluster status", "3 of 3 healthy", "ctl-4", c.address(102))
	r.follow("Upgrade")
	r.follow("Back up")

	newer := c.settle(3)[1:]
	c.Server("ctl-2").Kill()
	c.Server("ctl-4").Kill()
	c.Must(mentions(r.follow("Recover from one survivor"), "No strays"))

	c.Must(c.Server("ctl-1").Wipe())
	kept, unwanted := fmt.Sprint(newer[0].Status.Instance.ID), fmt.Sprint(newer[1].Status.Instance.ID)
	c.Must(mentions(r.follow("Restore from a backup"), kept, unwanted))
	c.WriteFile("web.yaml", c.web(2))
	adopted := r.follow("Restore from a backup", "12345678", kept, "12345679", unwanted)
	c.enrol(c.AgentOf(newer[0]), adopted)
	r.follow("Freeze")
	c.reload()
	c.Must(equal("the first instance", c.settle(2)[0].Status.Instance.ID, first.Status.Instance.ID))
	c.Must(c.LedgerIs(3, 1)())

	r.follow("Regain access")
	c.expect(c.as(filepath.Join(c.WorkDir, "admin.yaml"), "user list"), 0, "admin admin")
	for heading, left := range r.blocks {
		c.Must(equal("blocks left under "+heading, len(left), 0))
	}
}
