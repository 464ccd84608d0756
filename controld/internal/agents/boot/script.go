package boot

import (
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

// The script has no comments, since each of its bytes is one less for the user.
// It does not verify the server's certificate: the digest is the check. After
// one failed round it retries in the background, for about an hour, so that
// the user's scripts, which may be what opens the route, are not held up. Those
// may also reboot, so until the agent starts, a copy runs at every boot. dpkg is
// told not to ask about a config file that the user's part has already written.
//
//go:embed boot.sh.tmpl
var bootSource string

var (
	bootTemplate = template.Must(template.New("boot").Parse(bootSource))

	// Only values of these shapes reach the shell.
	tokenShape    = regexp.MustCompile(`^[!-~]+$`)
	endpointShape = regexp.MustCompile(`^([a-zA-Z0-9._-]+|\[[0-9a-fA-F:.]+\]):[0-9]+$`)
	digestShape   = regexp.MustCompile(`^[0-9a-f]{64}$`)

	// machines maps an architecture to what uname calls it.
	machines = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}
)

type scriptPackage struct{ Format, Machine, SHA256 string }

func bootScript(in Input) (string, error) {
	if !tokenShape.MatchString(in.JoinToken) {
		return "", errors.New("the join token is empty or is not one printable word")
	}
	for _, endpoint := range in.Endpoints {
		if !endpointShape.MatchString(endpoint) {
			return "", fmt.Errorf("agent endpoint %q is not HOST:PORT", endpoint)
		}
	}
	var packages []scriptPackage
	for _, p := range in.Packages {
		if !slices.Contains([]string{"deb", "rpm"}, p.Format) || machines[p.Arch] == "" || !digestShape.MatchString(p.SHA256) {
			return "", fmt.Errorf("agent package %q is not a deb or rpm for amd64 or arm64 with a SHA-256", p)
		}
		packages = append(packages, scriptPackage{p.Format, machines[p.Arch], p.SHA256})
	}

	var script strings.Builder
	err := bootTemplate.Execute(&script, struct {
		JoinToken string
		Endpoints []string
		Packages  []scriptPackage
	}{in.JoinToken, in.Endpoints, packages})
	return script.String(), err
}
