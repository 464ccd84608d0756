//go:build hosts

package hosts

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

const (
	psql = "PGSERVICEFILE=/etc/app/pg_service.conf psql -qAt service=db -c "
	// writer notes each row that the server has acknowledged.
	writer = `n=0; while sleep 0.2; do n=$((n+1)); ` + psql + `"INSERT INTO rows VALUES ($n)" && echo $n >>/root/acknowledged; done`
)

// hostOf waits for the one host of a fleet.
func (c *cloud) hostOf(fleet string) (in linodesim.Instance, h *host) {
	c.t.Helper()
	must(c.t, eventually(func() error {
		for _, in = range c.Instances() {
			if h = c.host(in.ID); h != nil && strings.HasPrefix(in.Label, fleet+"-") {
				return nil
			}
		}
		return fmt.Errorf("%s has no host", fleet)
	}))
	return in, h
}

func copyPostgreSQLExample(to *host) {
	to.t.Helper()
	for _, name := range []string{"postgresql.yaml", "server/apply", "server/check", "client/apply", "client/check"} {
		content, err := os.ReadFile(repository + "/examples/postgresql/" + name)
		must(to.t, err)
		to.write(name, string(content))
	}
	to.run("chmod +x server/* client/*")
}

func TestHostPostgreSQLKeepsEveryAcknowledgedRow(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{beforeDelete: func(h *host) {
		if _, err := h.try("mountpoint -q /var/lib/postgresql"); err == nil && strings.Contains(h.name, "db-") && !h.crashed.Load() {
			t.Errorf("%s was deleted with its volume mounted", h.name)
		}
	}})
	ctl := linode.firstServer()
	ctl.run("sed -i '/^timing:/,/^$/d' /etc/skein/controld.yaml; echo 'timing: {heartbeat: 2s, inventory: 2s}' >>/etc/skein/controld.yaml; systemctl restart skein-controld")
	copyPostgreSQLExample(ctl)
	ctl.run("skein apply -f postgresql.yaml --wait")
	_, client := linode.hostOf("app")
	client.await(psql + "'CREATE TABLE rows (n int)'")
	client.write("writer", writer)
	client.run("touch acknowledged; systemd-run sh /root/writer")

	// After each upheaval the client writes again, and no row has been lost.
	rowsSurvive := func(what string) {
		t.Helper()
		client.await("test $(wc -l <acknowledged) -ge " + client.run("echo $(($(wc -l <acknowledged) + 5))"))
		acknowledged := strings.Fields(client.run("cat acknowledged"))
		stored := strings.Fields(client.await(psql + "'SELECT n FROM rows'"))
		t.Logf("after %s: %d rows acknowledged, %d stored", what, len(acknowledged), len(stored))
		if lost := slices.DeleteFunc(acknowledged, func(n string) bool { return slices.Contains(stored, n) }); len(lost) > 0 {
			t.Fatalf("%s lost the rows %v", what, lost)
		}
	}
	rowsSurvive("the start")
	wantText(t, ctl.run("skein dry-run deployment/db"), "1 machine: Clean")

	ctl.run("sed -i '0,/debian12/s//debian13/' postgresql.yaml; skein apply -f postgresql.yaml --wait")
	rowsSurvive("a new image")
	in, db := linode.hostOf("db")
	wantText(t, in.Image+" "+db.run("hostname"), "debian13 db-0")

	// A dry run sees the volume's rows, and cannot lose them.
	ctl.write("careless/apply", "#!/bin/sh\n")
	ctl.write("careless/check", "#!/bin/sh -e\nrm -r /var/lib/postgresql/*/main/base\n")
	wantText(t, ctl.run("chmod +x careless/*; ! skein dry-run deployment/db --path careless"), "/main/base removed by the dry run")
	rowsSurvive("a careless dry run")

	// Neither a server nor the agent is needed for the mount at boot.
	db.run("systemctl disable skein-agent")
	db.powerOff()
	must(t, db.powerOn())
	rowsSurvive("a reboot")
	db.run("systemctl enable --now skein-agent")

	db.crashed.Store(true)
	must(t, linode.DeleteInstance(in.ID))
	rowsSurvive("the loss of the host")

	_, db = linode.hostOf("db")
	ctl.run("skein rollout status deployment/db; sed -i 's/sizeGB: 10/sizeGB: 20/' postgresql.yaml; skein apply -f postgresql.yaml --wait")
	rowsSurvive("growing the volume")
	if gigabytes, _ := strconv.Atoi(db.run("df -BG --output=size /var/lib/postgresql | tr -dc 0-9")); gigabytes < 19 {
		t.Errorf("the filesystem has %d GB\n%s", gigabytes, ctl.run("skein status"))
	}
	if ledger := linode.Ledger(); len(ledger.Creates) != 4 || len(linode.Volumes()) != 1 {
		t.Errorf("%d instances and %d volumes were made", len(ledger.Creates), len(linode.Volumes()))
	}
}
