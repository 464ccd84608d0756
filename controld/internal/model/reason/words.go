package reason

import (
	"fmt"
	"strings"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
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

// TooOld says what an agent cannot do.
func TooOld(version string, lacking []agentproto.Capability) string {
	words := make([]string, len(lacking))
	for i, c := range lacking {
		words[i] = string(c)
	}
	return fmt.Sprintf("its agent (%s) would ignore part of its orders: %s", version, strings.Join(words, ", "))
}

// maxNames keeps a status small, however large its fleet.
const maxNames = 100

// Names lists machines, or things said of them.
func Names(names []string) string {
	if more := len(names) - maxNames; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNames], ", "), more)
	}
	return strings.Join(names, ", ")
}
