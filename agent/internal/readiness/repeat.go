package readiness

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"

	"al.essio.dev/pkg/shellescape"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// credential matches the names of headers whose values stay out of messages.
var credential = regexp.MustCompile(`(?i)auth|cookie|credential|jwt|key|pass|secret|session|sign|token`)

// byHand returns a shell command that does on the machine what the check does.
func (c Checker) byHand(check host.Check) string {
	switch {
	case check.SystemdUnit != "":
		return shellescape.QuoteCommand([]string{"systemctl", "status", "--", check.SystemdUnit})
	case check.HTTP != nil:
		return shellescape.QuoteCommand(c.curl(*check.HTTP))
	case check.TCP != nil:
		return shellescape.QuoteCommand([]string{"nc", "-vz", c.address(), strconv.Itoa(check.TCP.Port)})
	}
	argv := slices.Clone(check.Exec)
	for i := range argv {
		argv[i] = c.Commands.Log.Mask(argv[i]) // Quoting could disguise a Secret.
	}
	return "cd " + shellescape.Quote(c.Commands.StateDir) + " && " + shellescape.QuoteCommand(argv)
}

func (c Checker) curl(check host.HTTPCheck) []string {
	argv, headers, address := []string{"curl", "-gi"}, headersOf(check), c.endpoint(check.Port)
	if check.HTTPS {
		argv = append(argv, "-k")
		// The name must be in the URL for the server to choose its certificate by it.
		if site := (&url.URL{Host: headers.Get("Host")}).Hostname(); site != "" {
			argv, address = append(argv, "--connect-to", "::"+address), headers.Get("Host")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		switch value := headers.Get(name); {
		case name == "User-Agent":
			argv = append(argv, "-A", value)
		case credential.MatchString(name):
			argv = append(argv, "-H", name+": …")
		default:
			argv = append(argv, "-H", name+": "+c.Commands.Log.Mask(value))
		}
	}
	return append(argv, schemeOf(check)+"://"+address+pathOf(check))
}
