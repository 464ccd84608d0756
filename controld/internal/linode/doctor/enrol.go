package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
)

// formats gives the package that each vendor's public images install.
var formats = map[string]string{
	"Debian": "deb", "Ubuntu": "deb", "Kali": "deb",
	"AlmaLinux": "rpm", "Rocky": "rpm", "CentOS": "rpm", "Fedora": "rpm", "openSUSE": "rpm",
}

func packages(r *preflight.Report, e Evidence, s Server) {
	at, before := r.On("packages", ""), len(r.Findings)
	next := "put the skein-agent packages in " + s.PackageFolder + ", the folder that agentPackages names, and restart the server"
	for _, w := range e.Wants {
		if !e.Catalog.Known() {
			break
		}
		image := e.Catalog.Value.Images[w.Value.Image]
		format := formats[image.Vendor]
		fits := func(p boot.Package) bool { return p.Format == format && p.Arch == "amd64" }
		if image.Public && format != "" && !slices.ContainsFunc(s.Packages, fits) {
			at.Fail(fmt.Sprintf("there is no agent package for %s, which needs the %s for amd64", w.Value.Image, format), next)
		}
	}
	switch {
	case len(r.Findings) > before:
	case len(s.Packages) == 0:
		at.Warn("there are no agent packages, so a new machine enrols only if its image already has skein-agent", next)
	default:
		at.Pass("there are agent packages: %s", packageList(s, 0))
	}
}

// packageList names a server's packages, each with so many digits of its digest.
func packageList(s Server, digits int) string {
	var names []string
	for _, p := range s.Packages {
		names = append(names, strings.TrimSpace(fmt.Sprintf("%s/%s %.*s", p.Format, p.Arch, digits, p.SHA256)))
	}
	return strings.Join(names, ", ")
}

func samePackages(r *preflight.Report, e Evidence) {
	if differences(e.heard(), func(s Server) string { return packageList(s, 64) }) != "" {
		r.On("packages", "").Warn("the servers have different agent packages, so a new machine may find its package on only one of them", "install the same version on every server")
	}
}

var (
	linodePrivate = netip.MustParsePrefix("192.168.128.0/17")
	sharedSpace   = netip.MustParsePrefix("100.64.0.0/10")
)

func endpoints(r *preflight.Report, e Evidence, s Server) {
	const next = "set advertise in controld.yaml to the server's public address, or name an address that instances can reach in agentEndpoints"
	for _, endpoint := range s.Endpoints {
		at, address, what := r.On("advertise", ""), endpoint.Address, endpoint.Setting+" "+endpoint.Host
		local := !address.IsGlobalUnicast()
		// Without a private address or a VPC, only a tunnel of the user's own would do.
		outside := slices.IndexFunc(e.Wants, func(w Want) bool {
			return w.Value.VPC == nil && (!linodePrivate.Contains(address) || !revision.IsSet(w.Value.PrivateIP))
		})
		_, isName := netip.ParseAddr(endpoint.Host)
		switch {
		case !address.IsValid():
			at.Unknown(what+" does not resolve on the server", "check that public DNS has the name")
		case local && s.Simulated:
			at.Warn(endpoint.Setting+" is a loopback address, which only simulated instances can reach", "nothing, in the sandbox; otherwise "+next)
		case local && isName != nil && endpoint.Host != "localhost":
			at.Unknown(fmt.Sprintf("%s resolves to %s on the server itself, but instances may resolve it differently", what, address), "check that public DNS has the name")
		case local:
			at.Fail(what+" is a loopback or link-local address, which no instance can reach", next)
		case !address.IsPrivate() && !sharedSpace.Contains(address):
			at.Pass("%s is a public address", what)
		case outside >= 0:
			at.Fail(fmt.Sprintf("%s is a private address, and the machines of %s are on no private network that has it", what, e.Wants[outside].Ref), next)
		default:
			at.Warn(what+" is a private address, which only instances on the same private network can reach", "if that is not meant, "+next)
		}
	}
}
