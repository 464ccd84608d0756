package readiness

import (
	"maps"
	"net/url"
	"slices"
	"strconv"

	"al.essio.dev/pkg/shellescape"

	"github.com/skein-fleet/skein/pkg/api/host"
)

const hidden = "…"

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

// curl shows no header's value but the site's name, since any viewer may read it.
func (c Checker) curl(check host.HTTPCheck) []string {
	argv, headers, address := []string{"curl", "-gi"}, headersOf(check), c.endpoint(check.Port)
	for name := range check.HeadersFrom {
		headers.Set(name, hidden)
	}
	if check.HTTPS {
		argv = append(argv, "-k")
		// The name must be in the URL for the server to choose its certificate by it.
		if site := (&url.URL{Host: headers.Get("Host")}).Hostname(); site != "" {
			argv, address = append(argv, "--connect-to", "::"+address), headers.Get("Host")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		switch value := headers.Get(name); {
		case name == "User-Agent" && value == userAgent:
			argv = append(argv, "-A", value)
		case name == "Host":
			argv = append(argv, "-H", name+": "+c.Commands.Log.Mask(value))
		default:
			argv = append(argv, "-H", name+": "+hidden)
		}
	}
	return append(argv, schemeOf(check)+"://"+address+pathOf(check))
}
