package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// ClusterAlarms says what is wrong with the servers.
func ClusterAlarms(c v1.ClusterStatus) []string {
	var alarms []string
	if !c.Quorum {
		alarms = append(alarms, "The servers have no quorum. Machines keep running, but nothing can change, and what is shown may be old. Start the servers that are down.")
	}
	if c.Frozen != "" {
		alarms = append(alarms, "The cluster is frozen: "+c.Frozen+". `skein cluster resume` ends the freeze.")
	}
	return append(alarms, c.Warnings...)
}

// QuorumLine sums up the servers.
func QuorumLine(c v1.ClusterStatus) string {
	healthy, leader := 0, "no leader"
	for _, s := range c.Servers {
		if s.Healthy {
			healthy++
		}
		if s.Leader {
			leader = "leader " + s.Name
		}
	}
	quorum := "no quorum"
	if c.Quorum {
		quorum = "quorum survives " + Count(c.FailureTolerance, "more failure")
	}
	return fmt.Sprintf("%d of %d healthy, %s, %s", healthy, len(c.Servers), leader, quorum)
}

// Cluster prints the servers and what is wrong with them.
func Cluster(p *terminal.Printer, c v1.ClusterStatus, wide bool) {
	p.Printf("Cluster: %s (instances are tagged %s)\nServers: %s\n", c.ID, c.Tag, QuorumLine(c))
	if b := c.Backups; b != nil && b.Last != nil {
		p.Printf("Backups: every %s to %s; the last was %s ago, by %s, with key %s\n", b.Every, b.Target, table.Age(b.Last.At.Time, time.Now()), b.Last.Server, b.Last.KeyID)
	} else if b != nil {
		p.Printf("Backups: every %s to %s; none yet\n", b.Every, b.Target)
	}
	p.Printf("\n")
	headings := []string{"Name", "Address", "Role", "Healthy", "Lag", "Agents", "Version"}
	if wide {
		headings = append(headings, "Index", "Certificate-expires", "ID")
	}
	t := p.Table("", headings...)
	for _, s := range c.Servers {
		role, healthy := "non-voter", p.Style(terminal.Bad, "no")
		if s.Leader {
			role = "leader"
		} else if s.Voter {
			role = "voter"
		}
		if s.Healthy {
			healthy = p.Style(terminal.Good, "yes")
		}
		row := []any{s.Name, s.Address, role, healthy, s.Lag, s.Agents, cmp.Or(s.Version, table.None), s.Index, date(s.CertificateExpires.Time, table.None), s.ID}
		t.Row(row[:len(headings)]...)
	}
	t.Flush()
	for i, alarm := range ClusterAlarms(c) {
		if i == 0 {
			p.Printf("\n")
		}
		p.Paragraph("", "  ", p.Style(terminal.Bad, alarm))
	}
}

func date(t time.Time, absent string) string {
	if t.IsZero() {
		return absent
	}
	return t.UTC().Format(time.RFC3339)
}

// Strays prints the differences between the cluster and Linode.
func Strays(p *terminal.Printer, strays []v1.Stray) {
	t := p.Table("", "Instance", "Problem", "Label", "Region", "Type", "Machine")
	for _, s := range strays {
		what := cmp.Or(s.Address, fmt.Sprint(s.InstanceID))
		if s.VolumeID != 0 {
			what = fmt.Sprint("volume ", s.VolumeID)
		}
		t.Row(what, s.Problem, cmp.Or(s.Label, table.None), cmp.Or(s.Region, table.None), cmp.Or(s.Type, table.None), cmp.Or(s.Machine, s.Slot, table.None))
	}
	t.Flush()
}
