package main

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// slots uses real agents, and a Linode that takes no time, so all that passes is Skein's own.
func slots(b *bench) {
	const size = 20
	c := b.start(1, linodesim.Options{})
	c.Linode.AddDomain(7, "example.test")
	c.apply(size, "\n  slots: {volumes: [{name: data, sizeGB: 10}], reservedIP: true, dns: {domainID: 7}}")
	c.awaitReady()
	b.atMost("A slot's replacement, from the order to Ready, median", median(5, func() float64 {
		machine := must(client.For[*v1.Slot](c.api).Get(c.ctx, "web-0")).Status.Machine
		return seconds(func() { c.run("skein", "replace", "machine/"+machine, "--wait") })
	}), 2, "%.2f s")

	b.pause(2 * time.Second)
	calls, index := len(c.Linode.Ledger().Calls), c.raftIndex()
	b.pause(time.Minute)
	b.atMost("Linode calls in a minute for 20 settled slots and their instances", float64(len(c.Linode.Ledger().Calls)-calls), 4, "%.0f")
	b.atMost("Raft writes in that minute", float64(c.raftIndex()-index), 0, "%.0f")
}

func discovery(b *bench) {
	for _, size := range []int{10, 100, 1000} {
		const watchers = 1000
		c, agents := b.startWithLoad(1)
		var told atomic.Int64
		var leaving atomic.Value
		agents.onMembers = func(line []byte) {
			if entry, ok := leaving.Load().([]byte); ok && bytes.Contains(line, entry) {
				told.Add(1)
			}
		}
		c.run("skein", "apply", "--wait", "-f", c.write("db.yaml", fmt.Appendf(nil, `{apiVersion: skein.dev/v1, kind: MachineSet, metadata: {name: db},
 spec: {replicas: %d, template: {spec: {providerSpec: {value: {region: us-ord, type: g6-nanode-1, image: linode/debian12, privateIP: true}}}}}}`, size)))
		c.apply(watchers, "discovery: [{fleet: db, path: db.json}]")
		c.awaitReady()
		members := must(client.For[*v1.Machine](c.api).List(c.ctx, client.Selector{Labels: v1.LabelSet + "=db"})).Items
		b.atMost(fmt.Sprintf("One of %d members drains → 1,000 watchers have the list, median", size), median(3, func() float64 {
			b.pause(5 * time.Second)
			name := members[0].Name
			members = members[1:]
			leaving.Store(fmt.Appendf(nil, `{"name":%q,"slot":"","region":"us-ord","ready":false`, name))
			told.Store(0)
			return seconds(func() {
				must(client.For[*v1.Machine](c.api).Act(c.ctx, name, v1.ActionStandby, v1.ActionRequest{}))
				c.await("the watchers to hear", 5*time.Millisecond, func() bool { return told.Load() >= watchers })
			})
		}), 2, "%.2f s")
		agents.close()
		c.Close()
	}
}
