package fleet

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/test/harness"
)

// These tests are about what Linode and other programs do without asking Skein.

func TestTheLimitOnAddressesHoldsUpNoOtherFleet(t *testing.T) {
	limits := linodesim.LinodeLimits()
	limits.Addresses.Calls, limits.Addresses.Window = 2, 10*time.Minute
	c := start(t, harness.Options{Linode: linodesim.Options{Limits: limits}})
	c.BootOnly(func(in linodesim.Instance) bool { return strings.HasPrefix(in.Label, "web") })
	c.apply(database(10, "reservedIP: true"))
	c.says("deployment/db", "holds back address calls")
	c.settle(owner{Replicas: 1})
	c.awaitCalls(linodesim.OpList, 2)
	c.Must(equal("the other fleet tells of the limit", strings.Contains(c.skein("describe deployment/web"), "RateLimited"), false))
	c.Must(equal("refused calls", c.Linode.Ledger().RateLimited, 0))
}

func TestA429HoldsUpOnlyItsOwnRoute(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.Inject(linodesim.Fault{Kind: linodesim.Throttled, Op: linodesim.OpListVolumes, Delay: 10 * time.Minute})
	c.apply(database(1, "volumes: [{name: data, sizeGB: 10}]"))
	c.says("deployment/db", "RateLimited")
	c.awaitCalls(linodesim.OpList, 2)
	c.Must(equal("listings of volumes", c.Linode.Ledger().Count(linodesim.OpListVolumes), 1))
}

func TestADeleteThatWasGivenUpIsNeverSent(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"the command ends", "the cluster is frozen"} {
		t.Run(how, func(t *testing.T) {
			c := start(t, harness.Options{})
			tags := c.instance(c.settle(owner{Replicas: 1})[0]).Tags
			spared, next := c.Linode.AddInstance(linodesim.Instance{Tags: tags}), c.Linode.AddInstance(linodesim.Instance{Tags: tags})
			c.Linode.Inject(linodesim.Fault{Kind: linodesim.Throttled, Op: linodesim.OpDelete, Delay: 4 * time.Second, Count: 1})
			command := c.Command(c.Context(), "skein", "cluster", "strays", "--yes", "--delete", fmt.Sprint(spared.ID))
			var said strings.Builder
			command.Stderr = &said
			c.Must(command.Start())
			c.says("deployment/web", "RateLimited")
			if how == "the command ends" {
				c.Must(command.Process.Kill())
				_ = command.Wait()
			} else {
				c.skein("cluster freeze")
				c.Must(equal("it failed", command.Wait() != nil, true))
				c.Must(mentions(said.String(), "was frozen", "will not try again"))
			}
			// This delete is behind the other in the queue.
			c.skein(fmt.Sprint("cluster strays --delete ", next.ID))
			c.ledger(1, 1)
			c.Must(equal("the audit trail has it deleted", strings.Contains(c.skein("events"), fmt.Sprintf("deleted the stray instances [%d]", spared.ID)), false))
		})
	}
}

func TestACallThatRunsOutOfTimeAfterA429NamesTheLimit(t *testing.T) {
	c := start(t, harness.Options{})
	stray := c.Linode.AddInstance(linodesim.Instance{Tags: []string{c.tag()}})
	c.Linode.Inject(linodesim.Fault{Kind: linodesim.Throttled, Op: linodesim.OpDelete, Delay: time.Minute, Count: 1})
	c.refused(fmt.Sprint("cluster strays --delete ", stray.ID), "RateLimited", "will not try again")
}

func TestAVolumeThatLinodeHoldsIsToldOfAndCostsNoMachine(t *testing.T) {
	c := start(t, harness.Options{Inventory: 500 * time.Millisecond, Linode: linodesim.Options{Kept: linodesim.KeptOptions{NoIOReady: true}}})
	db := database(1, "volumes: [{name: data, sizeGB: 10}]")
	c.settle(db)
	id := c.Linode.Volumes()[0].ID
	c.Must(c.Linode.SetVolumeStatus(id, linodesim.VolumeContactSupport))
	c.shows("status", "VolumeUnavailable", "contact_support")
	c.refused("replace "+ref(c.holder("db-0")), "no successor could start")
	db.Image = newImage
	c.apply(db)
	c.Must(c.Linode.SetVolumeStatus(id, linodesim.VolumeKeyRotating))
	c.shows("status", "Trouble", "is key_rotating", "taking too long")
	c.ledger(1, 0)
	c.Must(c.Linode.SetVolumeStatus(id, linodesim.VolumeActive))
	c.settle(db)
	c.ledger(2, 1)

	c.Must(c.Linode.SetVolumeLabel(id, "by-hand"))
	c.awaitEvent("VolumeRenamed", "by-hand")
	c.says("slot/db-0", "after a boot as /dev/disk/by-id/scsi-0Linode_Volume_by-hand")
}

func TestTheClusterVouchesOnlyForAVolumeThatItMade(t *testing.T) {
	c := start(t, harness.Options{Inventory: 500 * time.Millisecond})
	old := c.Linode.AddVolume(linodesim.Volume{Label: "last-year", SizeGB: 500, Tags: []string{c.tag()}})
	c.Linode.Inject(linodesim.Fault{Kind: linodesim.Outage, Op: linodesim.OpCreateVolume})
	c.apply(database(1, "volumes: [{name: data, sizeGB: 10, mountPath: /srv/data}]"))
	c.shows("get slots -o yaml", "madeInEpoch")
	c.Must(c.Linode.SetVolumeLabel(old.ID, c.slot("db-0").Status.Volumes[0].Label))
	c.eventually(func() error { return equal("its volume", c.slot("db-0").Status.Volumes[0].ID, old.ID) })
	c.Must(equal("the epoch that vouches for it", c.slot("db-0").Status.Volumes[0].MadeInEpoch, 0))
}

func TestAMachineWhoseVolumesHaveSwappedLabelsIsNotRebooted(t *testing.T) {
	c := start(t, harness.Options{Inventory: 500 * time.Millisecond})
	m := c.settle(database(1, "volumes: [{name: a, sizeGB: 10}, {name: b, sizeGB: 10}]"))[0]
	v := c.slot("db-0").Status.Volumes
	c.Must(errors.Join(c.Linode.SetVolumeLabel(v[0].ID, "other"), c.Linode.SetVolumeLabel(v[1].ID, v[0].Label)))
	c.says(ref(m), "VolumeAmbiguous")
	c.skein("reboot " + ref(m))
	c.shows("status", "are not rebooted while")
	c.reboots(0)
	c.Must(c.Linode.SetVolumeLabel(v[1].ID, v[1].Label))
	c.awaitEvent("Rebooted", "back from its reboot")
}

func TestWhatLinodeWouldRefuseFailsThePlan(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.AddImage("private/7", true)
	c.Linode.SetImageStatus("private/7", linodesim.ImageCreating)
	for want, o := range map[string]owner{
		"has the status creating": {Replicas: 1, Image: "private/7"},
		"at most 10240 GB":        database(1, "volumes: [{name: data, sizeGB: 10241}]"),
	} {
		c.WriteFile("fleet.yaml", o.String())
		c.refused("plan -f fleet.yaml", want)
	}
	c.refused("validate -f "+c.WriteFile("fleet.yaml", database(1, "volumes: [{name: data, sizeGB: 16384}]").String()), "spec.slots.volumes[0].sizeGB", "at most 10240 GB")
	c.apply(database(0, "volumes: [{name: data, sizeGB: 10240}]"))
}

func TestARunawayTemplateFailsAndCanBeCorrected(t *testing.T) {
	c := start(t, harness.Options{})
	listing := func(template string) owner {
		return owner{Replicas: 1, Template: "discovery: [{fleet: web, path: peers, template: '" + template + "'}]"}
	}
	m := c.settle(listing("one"))[0]
	for template, want := range map[string]string{
		`{{range 9999999999999}}{{end}}`:                       "did not end within 5 s",
		`{{$s := "x"}}{{range 31}}{{$s = print $s $s}}{{end}}`: "too much text",
		`{{range .}}{{.addresses.private}}:8080{{end}}`:        "prints a private address",
	} {
		c.apply(listing(template))
		c.says(ref(m), "DiscoveryFailing", want)
		c.Must(equal("the file", c.read(m, "peers"), "one"))
	}
	c.settle(listing("two"))
	c.Must(equal("the file", c.read(m, "peers"), "two"))
	c.ledger(1, 0)
}

func TestTheAgentsFilesArePutBack(t *testing.T) {
	c := start(t, harness.Options{})
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	c.WriteFile("careless/apply", "#!/bin/sh\ncd \"$SKEIN_STATE_DIR\" && echo theirs | tee peers token authorized_keys\n")
	c.Apply(document("ConfigBundle", "careless", "{engine: exec, path: ./careless}") +
		"---\n{apiVersion: skein.dev/v1, kind: Secret, metadata: {name: app}, stringData: {token: hunter2}}\n")
	m := c.settle(owner{Replicas: 1, Value: "authorizedKeys: [" + key + "]", Template: `config: {bundle: careless, secrets: [{name: app, key: token, path: token}]},
    discovery: [{fleet: web, path: peers, template: ours, onChange: [cp, peers, loaded]}]`})[0]
	putBack := func() error {
		return mentions(c.read(m, "loaded")+" "+c.read(m, "token")+" "+c.read(m, "authorized_keys"), "ours hunter2", key)
	}
	c.eventually(putBack)
	for _, name := range []string{"loaded", "peers", "token", "authorized_keys"} {
		c.Must(os.Remove(c.path(m, name)))
	}
	c.eventually(putBack)
}

func TestVPCAddressesAreKnownAndShown(t *testing.T) {
	c := start(t, harness.Options{})
	c.Linode.AddSubnet(5, "us-ord")
	c.Linode.AddSubnet(6, "us-ord")
	web := owner{Replicas: 1, Value: "vpc: {subnetID: 5}"}
	m := c.settle(web)[0]
	made, adopted := c.instance(m).VPCAddress, c.Linode.AddInstance(linodesim.Instance{SubnetID: 6})
	c.skein(fmt.Sprintf("adopt linode://%d --into deployment/web", adopted.ID))
	c.shows("get machines -o wide", "VPC-IP", made, adopted.VPCAddress)
	c.skein("describe "+ref(m), made)
	c.skein("inventory --format ansible --private", `"ansible_host": "`+made+`"`, `"ansible_host": "`+adopted.VPCAddress+`"`)
}

func TestAFileThatItsOwnOnChangeRewritesIsToldOfAndLeft(t *testing.T) {
	c := start(t, harness.Options{Heartbeat: 500 * time.Millisecond})
	m := c.settle(owner{Replicas: 1, Template: `discovery: [{fleet: web, path: peers, onChange: [sh, -c, "echo mine >peers; printf x >>count"]}]`})[0]
	c.says(ref(m), "DiscoveryFailing", "is changed by something else each time")
	harness.Consistently(t, 3*time.Second, func() error { return atMost("runs of onChange", len(c.read(m, "count")), 5) })
}

func TestSlotsAreListedByTheirNumbers(t *testing.T) {
	c := start(t, harness.Options{})
	c.BootOnly(func(in linodesim.Instance) bool { return strings.HasPrefix(in.Label, "web") })
	c.apply(database(11, ""))
	m := c.settle(owner{Replicas: 1, Template: "discovery: [{fleet: db, path: peers, template: '{{range .}}{{.name}} {{end}}'}]"})[0]
	c.eventually(func() error { return equal("members", len(strings.Fields(c.read(m, "peers"))), 11) })
	var want []string
	for n := range 11 {
		want = append(want, c.slot(fmt.Sprint("db-", n)).Status.Machine)
	}
	listed := map[string]string{"the discovery file": c.read(m, "peers")}
	for _, line := range []string{"get machines", "get slots", "inventory --format ansible", "inventory --format prometheus"} {
		listed[line] = c.skein(line)
	}
	_, listed["the tree"], _ = strings.Cut(c.skein("describe deployment/db -o wide"), "\nMachines")
	for where, text := range listed {
		got := regexp.MustCompile(strings.Join(want, "|")).FindAllString(text, -1)
		got = slices.Compact(got)[:len(want)] // A host can be named twice, and again in each group.
		c.Must(equal(where, strings.Join(got, " "), strings.Join(want, " ")))
	}
}

func TestLabelsThatShareAnInventoryNameAreNumbered(t *testing.T) {
	c := start(t, harness.Options{})
	c.Apply(edit(owner{Replicas: 1}, "template: {", "template: {metadata: {labels: {app.tier: dot, app-tier: dash, app_tier: own}}, "), "--wait")
	for range 3 {
		c.skein("inventory --format ansible", `"skein_label_app_tier": "own"`, `"skein_label_app_tier_2": "dash"`, `"skein_label_app_tier_3": "dot"`)
	}
}
