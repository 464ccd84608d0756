//go:build hosts

package hosts

import (
	"testing"

	"github.com/skein-fleet/skein/internal/certs"
)

// manager is how one package format is installed and removed.
type manager struct {
	install func(version string) string
	remove  string
	purge   string
}

var debs = manager{
	install: func(version string) string {
		return "dpkg -i /packages/" + version + "/*_$(dpkg --print-architecture).deb"
	},
	remove: "dpkg --remove skein-controld skein-agent",
	purge:  "dpkg --purge skein-controld skein-agent",
}

// Debian's rpm runs the real scriptlets against the host's systemd. Its database
// knows nothing of the host's other packages, hence --nodeps.
var rpms = manager{
	install: func(version string) string {
		return "rpm --force-debian --nodeps --upgrade --replacepkgs /packages/" + version + "/*.$(uname -m).rpm"
	},
	remove: "rpm --force-debian --erase skein-controld skein-agent",
	purge:  "rpm --force-debian --erase skein-controld skein-agent",
}

func upgradeDeb(name string) string {
	return "apt-get install -y /packages/" + newVersion + "/" + name + "_*.deb"
}

// Nothing listens at this token's endpoint, so an agent keeps running and retrying.
var unanswered = certs.Token{Role: certs.RoleAgent, Endpoints: []string{"127.0.0.1:1"}, CA: "ca", ID: "machine", Secret: "secret"}

var daemons = []string{"skein-controld", "skein-agent"}

func TestHostUpgradeAndRemovalKeepEditsEnablementAndData(t *testing.T) {
	t.Parallel()
	for name, packages := range map[string]manager{"deb": debs, "rpm": rpms} {
		t.Run(name, func(t *testing.T) {
			needPackages(t, oldVersion)
			needPackages(t, newVersion)
			h := blankHost(t, name)
			h.run(packages.install(oldVersion))
			h.run("skein-controld init" + newCloud(t, cloudOptions{}).prepareServer(h))
			h.write("/etc/skein/agent-join", unanswered.Encode())
			h.run("for file in /etc/skein/*.{env,yaml}; do echo '# edited' >>$file; done")
			h.run("sha256sum /etc/skein/* /var/lib/skein/cluster.key >kept")
			h.run("systemctl enable --now skein-controld skein-agent")
			h.run("skein user add ci --role viewer >ci.yaml")

			for range 2 { // an upgrade, then a reinstall
				h.run(packages.install(newVersion))
				h.run("sha256sum --check kept")
				for _, unit := range daemons {
					h.wantProperty(unit, "UnitFileState", "enabled")
					h.wantProperty(unit, "ActiveState", "active")
					wantText(t, h.run("/proc/"+h.property(unit, "MainPID")+"/exe --version"), newVersion)
				}
			}

			h.run("systemctl disable --now skein-agent")
			h.run(packages.install(newVersion))
			h.wantProperty("skein-agent", "UnitFileState", "disabled")
			h.wantProperty("skein-agent", "ActiveState", "inactive")

			h.run(packages.remove)
			h.wantProperty("skein-controld", "ActiveState", "inactive")
			h.run(packages.install(newVersion))
			h.wantProperty("skein-controld", "UnitFileState", "enabled")

			h.run(packages.purge)
			h.run("grep -v '[.]env$' kept | sha256sum --check")
			h.run(packages.install(newVersion))
			h.run("systemctl start skein-controld")
			h.run("SKEIN_CONFIG=ci.yaml skein get machines")
		})
	}
}
