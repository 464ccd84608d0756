package view

import (
	"time"

	"github.com/skein-fleet/skein/cli/internal/terminal"
	"github.com/skein-fleet/skein/internal/table"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func describeNotifier(p *terminal.Printer, d Description, now time.Time, _ bool) {
	n := d.Object.(*v1.Notifier)
	heading(p, "Last delivery")
	if last := n.Status.LastDelivery; last != nil {
		p.Printf("  %s ago: %s %s (%s)\n", table.Age(last.At.Time, now), last.Type, last.Reason, last.ID)
	} else {
		p.Printf("  none yet; try `skein notifier test %s`\n", n.Name)
	}
}
