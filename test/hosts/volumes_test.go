//go:build hosts

package hosts

import (
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

func TestHostANoisyVolumeIsFormattedAndFollowedThroughARename(t *testing.T) {
	t.Parallel()
	linode := newCloud(t, cloudOptions{})
	linode.Configure(func(o *linodesim.Options) { o.Kept.NewVolumesHoldNoise, o.Kept.NoIOReady = true, true })
	ctl := linode.firstServer()
	ctl.run("sed -i '/^timing:/,/^$/d' /etc/skein/controld.yaml; echo 'timing: {heartbeat: 2s, inventory: 2s}' >>/etc/skein/controld.yaml; systemctl restart skein-controld")
	ctl.write("db.yaml", `{apiVersion: skein.dev/v1, kind: MachineDeployment, metadata: {name: db}, spec: {replicas: 1,
  slots: {volumes: [{name: data, sizeGB: 10, mountPath: /srv/data}]},
  template: {spec: {providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12}}}}}}`)
	ctl.run("skein apply -f db.yaml --wait --timeout 2m")
	in, db := linode.hostOf("db")
	db.run("echo kept >/srv/data/rows")

	before := linode.Volumes()[0]
	must(t, linode.SetVolumeLabel(before.ID, "by-hand"))
	after := linode.Volumes()[0]
	db.await("grep -x What=" + after.Device() + " /etc/systemd/system/srv-data.mount")
	const device = `skein exec deployment/db -- sh -c 'test -b "$SKEIN_VOLUME_DATA" && echo "$SKEIN_VOLUME_DATA"'`
	wantText(t, ctl.run(device), before.Device())

	db.powerOff()
	disks := disksOf(in.PublicIPv4)
	must(t, os.Rename(filepath.Join(disks, path.Base(before.Device())), filepath.Join(disks, path.Base(after.Device()))))
	must(t, db.powerOn())
	wantText(t, db.await("cat /srv/data/rows"), "kept")
	wantText(t, ctl.await(device), after.Device())
	ctl.await(`test "$(skein get slot db-0 -o 'jsonpath={.status.volumes[0].device}')" = ` + after.Device())
	ctl.run("skein rollout status deployment/db")
}
