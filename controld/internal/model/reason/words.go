package reason

import (
	"fmt"
	"strings"
	"time"

	"github.com/skein-fleet/skein/internal/text"
)

// Count gives "1 machine" or "3 machines".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Clock prints a deadline in a message. Messages hold no "time left", since
// that would rewrite the object on every pass.
func Clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// EnrolAdvice is what to look at when an agent does not enrol.
const EnrolAdvice = "Check that it can reach a server's agent port through any firewall, " +
	"that its image runs cloud-init, that the servers have agent packages (or the image has the agent), " +
	"and /var/log/cloud-init-output.log and `journalctl -u skein-agent` on it"

// TooOld says that an agent is too old: for some fields, or with none, for these servers.
func TooOld(version string, ignored []string) string {
	if len(ignored) == 0 {
		return fmt.Sprintf("its agent (%s) is too old for these servers, so it cannot run commands, reboot, upgrade itself, measure load or use a slot", version)
	}
	return fmt.Sprintf("its agent (%s) is too old, and would ignore %s", version, strings.Join(ignored, ", "))
}

// maxNames keeps a status small, however large its fleet.
const maxNames = 100

// Names lists machines, or things said of them.
func Names(names []string) string { return text.Names(names, maxNames) }
