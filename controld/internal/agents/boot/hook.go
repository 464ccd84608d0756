package boot

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"text/template"
)

// The hook runs early in every boot, before services start and before any of the
// user's cloud-config, which can therefore choose another hostname. It acts once
// for each machine: it forgets the machine that the image may have been captured
// from, and takes this one's name. A second run would destroy the agent's key, so
// its mark is synced, and kept in two places.
//
// Only the source's agent knows its Secrets' files and SSH keys. The rest is done
// here, so that it holds for an agent of any release. systemd and its journal have
// read the old machine id by then, and must start again.
//
//go:embed hook.sh.tmpl
var hookSource string

var (
	hookTemplate  = template.Must(template.New("hook").Parse(hookSource))
	hostnameShape = regexp.MustCompile(`^[a-z0-9.-]*$`)
)

const maxHostname = 63

// hookScript leaves out, unless thorough, what the agent in the image cannot do for it.
func hookScript(joinToken, hostname string, thorough bool) (string, error) {
	if !hostnameShape.MatchString(hostname) {
		return "", fmt.Errorf("%q is not a hostname", hostname)
	}
	// A name ends in what makes it unique.
	hostname = strings.TrimLeft(hostname[max(0, len(hostname)-maxHostname):], ".-")
	var script strings.Builder
	err := hookTemplate.Execute(&script, struct {
		Mark, Hostname string
		Thorough       bool
	}{fmt.Sprintf("%.8x", sha256.Sum256([]byte(joinToken))), hostname, thorough})
	return script.String(), err
}
