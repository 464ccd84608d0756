package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

const everything = "volumes: [{name: data, sizeGB: 10}], reservedIP: true, dns: {domainID: 7}"

func database(replicas int, slots string) owner {
	return owner{Name: "db", Replicas: replicas, Spec: "slots: {" + slots + "}"}
}

func (c cluster) slot(name string) *v1.Slot {
	c.t.Helper()
	s, err := client.For[*v1.Slot](c.Client).Get(c.Context(), name)
	c.Must(err)
	return s
}

func (c cluster) holder(slot string) *v1.Machine { return c.machine(c.slot(slot).Status.Machine) }

// holdings checks against Linode that a slot's machine has what the slot owns, and describes that.
func (c cluster) holdings(name string) (summary string) {
	c.t.Helper()
	c.eventually(func() error {
		in := c.instance(c.holder(name))
		volume := slices.IndexFunc(c.Linode.Volumes(), func(v linodesim.Volume) bool { return v.InstanceID == in.ID && v.IOReady })
		address := slices.IndexFunc(c.Linode.ReservedIPs(), func(ip linodesim.ReservedIP) bool { return ip.InstanceID == in.ID })
		record := slices.IndexFunc(c.Linode.Records(), func(r linodesim.Record) bool { return r.Name == name && r.Target == in.PublicIPv4 })
		if min(volume, address, record) < 0 {
			return fmt.Errorf("instance %d lacks something: %+v %+v %+v", in.ID, c.Linode.Volumes(), c.Linode.ReservedIPs(), c.Linode.Records())
		}
		summary = fmt.Sprint(c.Linode.Volumes()[volume].ID, in.PublicIPv4, in.Region)
		return nil
	})
	return summary
}

func (c cluster) owned() string {
	return fmt.Sprintf("%d volumes, %d addresses, %d records", len(c.Linode.Volumes()), len(c.Linode.ReservedIPs()), len(c.Linode.Records()))
}

func TestASlotKeepsWhatItOwnsUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	for name, switches := range linodesim.BothAnswers() {
		t.Run(name, func(t *testing.T) {
			odd := name != "likely"
			c := start(t, harness.Options{Linode: linodesim.Options{Switches: switches, BootTime: 100 * time.Millisecond, Kept: linodesim.KeptOptions{
				VolumeTime: 100 * time.Millisecond, VolumeLabelsRepeat: odd, VolumesLinger: odd, AttachWhileStarting: odd, ReservedNeedsLegacy: odd,
			}}})
			c.Linode.AddDomain(7, "example.test")
			for _, op := range []linodesim.Op{linodesim.OpCreateVolume, linodesim.OpReserveIP, linodesim.OpCreateRecord, linodesim.OpAttachVolume} {
				c.Linode.Inject(linodesim.Fault{Kind: linodesim.Lying, Op: op, Count: 1})
			}
			db := database(2, everything)
			db.Kind, db.Spec = pool, db.Spec+", failureDomains: [us-ord, us-iad]"
			c.WriteFile("db.yaml", db.String())
			c.expect(c.Skein("plan", "-f", "db.yaml"), 0, "new slots", "db-0, db-1", "$21.92")
			c.settle(db)
			first, second := c.holdings("db-0"), c.holdings("db-1")
			c.eventually(func() error {
				return equal("the fleet's cost, and the total", strings.Count(c.Skein("status").Stdout, "$21.92"), 2)
			})
			c.skein("delete --dry-run "+db.ref(), "$21.92 → $11.92", "keep their data")
			old := []*v1.Machine{c.holder("db-1"), c.holder("db-0")}
			c.refused("delete slot/db-0", "occupied by "+ref(old[1]))
			c.shows("get slots", "data:10GB", "$5.96", old[0].Name)

			db.Image = newImage
			c.settle(db)
			c.Must(equal("db-0", c.holdings("db-0"), first))
			c.Must(equal("db-1", c.holdings("db-1"), second))
			ledger := c.Linode.Ledger()
			c.Must(equal("the first to go", ledger.Deletes[0].InstanceID, old[0].Status.Instance.ID))
			c.Must(equal("the peak", ledger.Peak, 2))
			c.expectEveryDeleteDrained()

			db.Replicas = 1
			c.WriteFile("db.yaml", db.String())
			c.expect(c.Skein("plan", "-f", "db.yaml"), 0, "retains", "db-1")
			c.settle(db)
			c.skein("status", "(retained)", "$16.92")
			c.skein("delete pool/db --wait")
			c.Must(equal("kept", c.owned(), "2 volumes, 2 addresses, 2 records"))

			again := database(1, everything)
			c.settle(again)
			c.Must(equal("db-0", c.holdings("db-0"), first))
			c.skein("describe deployment/db", "db-1", "(retained)")
			c.skein("describe slot/db-0", "attached to instance")
			c.skein("delete slot/db-1 --wait")
			c.Must(equal("left", c.owned(), "1 volumes, 1 addresses, 1 records"))
			c.skein("cluster strays", "No strays")
		})
	}
}

func TestAVolumeGrowsInItsMachinesTurn(t *testing.T) {
	c := start(t, harness.Options{})
	c.WriteFile("env/apply", "#!/bin/sh\necho \"$SKEIN_SLOT $SKEIN_ORDINAL $SKEIN_VOLUME_MY_DATA\" >>\"$SKEIN_STATE_DIR/runs\"\n")
	c.Apply(document("ConfigBundle", "env", "{engine: exec, path: ./env}"))
	sized := func(gb int) owner {
		db := database(2, fmt.Sprintf("volumes: [{name: my-data, sizeGB: %d}]", gb))
		db.Template = "config: {bundle: env}"
		return db
	}
	c.settle(sized(20))
	low, high := c.holder("db-0"), c.holder("db-1")
	line := "db-1 1 " + c.slot("db-1").Status.Volumes[0].Device
	c.Must(equal("the first run", c.read(high, "runs"), line))
	c.Must(mentions(c.instance(high).UserData, "db-1"))

	finish := c.put("busy", high)
	c.apply(sized(30))
	c.awaitPhase(high, v1.PhaseDraining)
	c.says("deployment/db", "ChangingVolumes")
	c.Must(equal("db-0 waits its turn", c.machine(low.Name).Status.Phase, v1.PhaseRunning))
	c.Must(equal("calls before the drain ends", c.Linode.Ledger().Count(linodesim.OpDetachVolume, linodesim.OpResizeVolume), 0))
	finish()
	c.settle(sized(30))
	for _, v := range c.Linode.Volumes() {
		c.Must(equal("grown and attached", v.SizeGB == 30 && v.IOReady, true))
	}
	c.Must(equal("runs", c.read(high, "runs"), line+"\n"+line))
	c.Must(equal("resumed", c.has(low, "resumed") && c.has(high, "resumed"), true))
	c.ledger(2, 0)

	before := c.Linode.Ledger()
	c.awaitCalls(linodesim.OpListVolumes, before.Count(linodesim.OpListVolumes)+2)
	c.Must(equal("calls for single settled volumes", c.Linode.Ledger().Count(linodesim.OpGetVolume), before.Count(linodesim.OpGetVolume)))

	for text, manifest := range map[string]string{
		"cannot shrink":              sized(20).String(),
		"deleted only with its slot": edit(sized(30), "my-data", "other"),
		"scale it to 0 first":        owner{Name: "db", Replicas: 2}.String(),
		"a slot cannot move":         edit(sized(30), "us-ord", "us-iad"),
		"when it is created":         edit(sized(30), "slots: {", "slots: {reservedIP: true, "),
		"while machines are running": edit(sized(30), "sizeGB: 30", "sizeGB: 30, mountPath: /srv/data"),
	} {
		c.expect(c.TryApply(manifest), 1, text)
	}
	c.refused("release "+ref(low), "has slots")
	c.refused(fmt.Sprintf("adopt linode://%d --into deployment/db", c.Linode.AddInstance(linodesim.Instance{}).ID), "has slots")
}

func TestWhatVanishesFromASlotCostsNoMachine(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.AddDomain(7, "example.test")
	theirs := c.Linode.AddRecord(linodesim.Record{DomainID: 7, Type: "A", Name: "db-0", Target: "192.0.2.9"})
	db := database(1, everything)
	m := c.settle(db)[0]
	c.says("slot/db-0", "RecordTaken")
	c.Must(equal("records", fmt.Sprint(c.Linode.Records()), fmt.Sprint([]linodesim.Record{theirs})))
	c.Linode.DeleteRecord(theirs.ID)
	c.holdings("db-0")

	c.Must(c.Linode.DeleteVolume(c.Linode.Volumes()[0].ID))
	c.Must(c.Linode.DeleteReservedIP(m.Status.Instance.PublicIPv4))
	c.Linode.DeleteRecord(c.Linode.Records()[0].ID)
	c.shows("status", "VolumeMissing", "AddressMissing")
	db.Image = newImage
	c.apply(db)
	c.rests(1, 0, time.Second)
	c.eventually(func() error { return equal("made anew", c.owned(), "0 volumes, 0 addresses, 1 records") })
	stray := c.Linode.AddVolume(linodesim.Volume{Label: "leftover", Tags: c.instance(m).Tags})
	c.skein("cluster strays", fmt.Sprint("volume ", stray.ID), "Unknown", "Missing", m.Status.Instance.PublicIPv4)

	c.refused("replace slot/db-0", "occupied")
	c.skein("delete " + ref(m) + " --wait")
	c.says("deployment/db", "VolumeMissing")
	c.ledger(1, 1)
	c.skein("replace slot/db-0", "1 empty volume")
	c.settle(db)
	c.holdings("db-0")
}

func TestAnAccountWithoutReservedAddressesSaysSo(t *testing.T) {
	c := start(t, harness.Options{Linode: linodesim.Options{Kept: linodesim.KeptOptions{NoReservedIPs: true}}})
	c.apply(database(1, "reservedIP: true"))
	c.says("deployment/db", "NoReservedIPs")
	c.ledger(0, 0)
	c.settle(database(1, ""))

	c.settle(owner{Replicas: 1})
	if r := c.TryApply(owner{Replicas: 1, Spec: "slots: {}"}.String()); !strings.Contains(r.String(), "without slots") {
		t.Error(r)
	}
}
