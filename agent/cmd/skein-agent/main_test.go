package main

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/skein-fleet/skein/agent/internal/fakeserver"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/gossip"
	"github.com/skein-fleet/skein/pkg/api/host"
)

var must = fakeserver.Must

const asAgent = "SKEIN_TEST_AS_AGENT"

func TestMain(m *testing.M) {
	if os.Getenv(asAgent) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func agent(t testing.TB, program, token string) *exec.Cmd {
	dir := t.TempDir()
	join := filepath.Join(dir, "join")
	if token != "" {
		must(t, os.WriteFile(join, []byte(token), 0o600))
	}
	cmd := exec.CommandContext(t.Context(), program, "run", "--state-dir", dir, "--join-file", join, "--bind", "127.0.0.1")
	cmd.Env = append(os.Environ(), asAgent+"=1")
	return cmd
}

func TestWithNothingToGoOnItSaysOneLineAndExitsOne(t *testing.T) {
	cmd := agent(t, os.Args[0], "")
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 1 || strings.Count(string(out), "\n") != 1 || !strings.Contains(string(out), "no join file") {
		t.Errorf("%v: %s", cmd.ProcessState, out)
	}
}

func TestTellsSystemdItIsAliveWithoutAServerAndStopsCleanly(t *testing.T) {
	cluster := fakeserver.New(t)
	server := cluster.Start()
	server.Down.Store(true)
	socket, err := net.ListenPacket("unixgram", "") // The kernel picks a name.
	must(t, err)
	defer socket.Close()
	must(t, socket.SetDeadline(time.Now().Add(30*time.Second)))
	cmd := agent(t, os.Args[0], cluster.Token("uid-1", server.Addr).Encode())
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String(), "WATCHDOG_USEC=300000", "WATCHDOG_PID=")
	must(t, cmd.Start())
	await := func(prefix string) {
		for buffer := make([]byte, 1024); ; {
			n, _, err := socket.ReadFrom(buffer)
			must(t, err)
			if strings.HasPrefix(string(buffer[:n]), prefix) {
				return
			}
		}
	}
	await("READY=1")
	await("STATUS=Looking for a server")
	await("WATCHDOG=1")
	server.Down.Store(false)
	await("STATUS=Connected to " + server.Addr + "; ready")
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	await("STOPPING=1")
	must(t, cmd.Wait())
}

// BenchmarkIdleAgent watches the built program for 30s, with a link, a check
// and gossip, at the default heartbeat.
func BenchmarkIdleAgent(b *testing.B) {
	program := filepath.Join(b.TempDir(), "skein-agent")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	must(b, build.Run())
	keys := [][]byte{gossip.NewKey()}
	cluster := fakeserver.New(b)
	cluster.Set(func(s *fakeserver.State) {
		s.Cluster = agentproto.Cluster{Heartbeat: host.Duration(10 * time.Second), Gossip: agentproto.Gossip{Keys: keys, Advertise: "127.0.0.1"}}
		s.Orders.Readiness = []host.Check{{Name: "own", Exec: []string{"true"}}}
	})
	cmd := agent(b, program, cluster.Token("uid-1", cluster.Start().Addr).Encode())
	must(b, cmd.Start())
	cluster.Await("gossip", func(s fakeserver.State) bool { return s.Report != nil && s.Report.Ready && s.Report.GossipPort != 0 })
	process, err := procfs.NewProc(cmd.Process.Pid)
	must(b, err)
	before, err := process.Stat()
	must(b, err)
	for b.Loop() {
		time.Sleep(30 * time.Second)
	}
	after, err := process.Stat()
	must(b, err)
	b.ReportMetric(float64(after.ResidentMemory())/(1<<20), "MiB-RSS")
	b.ReportMetric(100*(after.CPUTime()-before.CPUTime())/b.Elapsed().Seconds(), "%core")
	must(b, cmd.Process.Signal(syscall.SIGTERM))
	must(b, cmd.Wait())
}
