package daemon

import (
	"time"

	"github.com/skein-fleet/skein/agent/internal/cloudinit"
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/agent/internal/system"
	"github.com/skein-fleet/skein/internal/backoff"
)

const (
	bootPoll = 500 * time.Millisecond
	// resultPoll is short because cloud-init's power_state reboots soon after the result is written.
	resultPoll = 50 * time.Millisecond
)

// boot is what the agent knows of cloud-init.
type boot struct {
	// ended is set once cloud-init is out of the way.
	ended bool
	// described is the failure as it is reported.
	described string
}

func (l *loop) watchBoot() {
	if l.boot.ended = l.Confine != "" || !system.CloudInitBegun(); l.boot.ended {
		return
	}
	first := !l.work.WasReady && system.IsService() // In the sandbox, the boot is not this machine's.
	l.workers.Go(func() {
		for waits := 0; !l.bootIsOver(first); waits++ {
			if waits == 0 {
				l.Log.Info("waiting for cloud-init to end")
				l.output.Printf(output.Config, "waiting for cloud-init to end")
			}
			hadResult := system.CloudInitHasResult()
			for range bootPoll / resultPoll {
				if !backoff.Sleep(l.ctx, resultPoll) {
					return
				}
				if system.CloudInitHasResult() != hadResult {
					break
				}
			}
		}
		l.post(l.ctx, func() { l.boot.ended = true })
	})
}

// bootIsOver also judges the user data of a machine that has yet to serve.
func (l *loop) bootIsOver(first bool) bool {
	if running := system.CloudInitRunning(l.ctx); running || !first {
		return !running
	}
	// A script that reboots cuts cloud-init short, which is no failure. The next boot decides.
	failure := cloudinit.Judge("/")
	if system.GoingDown(l.ctx) {
		return false
	}
	if failure != nil {
		l.post(l.ctx, func() {
			if l.work.BootFailure == nil {
				l.work.BootFailure = failure
			}
		})
	}
	// In this order, a reboot cannot slip through as one hands it to the other.
	return !system.CloudInitLingers() && !system.RebootScheduled() && !system.GoingDown(l.ctx)
}

// bootFailed reports whether the user data keeps the machine from starting.
func (l *loop) bootFailed() bool {
	return l.orders().JudgeBoot && !l.work.WasReady && l.work.BootFailure != nil
}

// bootReport waits for orders from a server, since only those have the Secrets to mask.
func (l *loop) bootReport() string {
	if !l.bootFailed() || !l.instructed {
		return ""
	}
	if l.boot.described == "" {
		l.boot.described = l.work.BootFailure.Describe("/", l.output.Clean)
	}
	return l.boot.described
}
