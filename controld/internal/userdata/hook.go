package userdata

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
//go:embed hook.sh.tmpl
var hookSource string

var (
	hookTemplate  = template.Must(template.New("hook").Parse(hookSource))
	hostnameShape = regexp.MustCompile(`^[a-z0-9.-]*$`)
)

const maxHostname = 63

func hookScript(joinToken, hostname string) (string, error) {
	if !hostnameShape.MatchString(hostname) {
		return "", fmt.Errorf("%q is not a hostname", hostname)
	}
	// A name ends in what makes it unique.
	hostname = strings.TrimLeft(hostname[max(0, len(hostname)-maxHostname):], ".-")
	var script strings.Builder
	err := hookTemplate.Execute(&script, struct{ Mark, Hostname string }{fmt.Sprintf("%.8x", sha256.Sum256([]byte(joinToken))), hostname})
	return script.String(), err
}
