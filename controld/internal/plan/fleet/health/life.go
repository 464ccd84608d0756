package health

import (
	"fmt"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/plan"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// life is what others can tell of a machine whose agent is silent.
type life struct {
	// sign says how it is known to be alive, and lastAt when a NodeBalancer last found it so.
	sign   string
	lastAt time.Time
	// ports are those whose checks could tell, and must be asked.
	ports []cloud.Balancer
}

// signsOfLife finds none in a machine that never served, or that no order can reach since a failed revision.
func signsOfLife(w *plan.World, m *v1.Machine) (l life) {
	s, seen := &m.Status, w.SeenOf(m)
	if !lifecycle.Silent(m) || s.CutOff || s.StartedAt == nil {
		return l
	}
	if seen.PeersReach {
		l.sign = "other machines can still reach it"
	}
	for _, n := range s.Nodes {
		b := lifecycle.PortOf(n.NodeBalancer)
		port := w.Ports[b]
		if s.Instance.State != "offline" && (port == nil || port.Check != cloud.CheckNone) {
			l.ports = append(l.ports, b)
		}
		if port == nil {
			continue
		}
		if at := port.UpAt[names.NodeLabel(s.Instance.Label)]; at.After(seen.HeardAt.Add(w.Silence())) {
			if l.lastAt = plan.Latest(l.lastAt, at); at.Equal(port.ListedAt) {
				l.sign = fmt.Sprintf("it passes the check of NodeBalancer %d", n.ID)
			}
		}
	}
	return l
}

// unlisted returns the ports that have not been listed since t.
func (l life) unlisted(w *plan.World, t time.Time) (lacking []plan.Subject) {
	for _, b := range l.ports {
		if port := w.Ports[b]; port == nil || port.ListedAt.Before(t) {
			lacking = append(lacking, plan.PortSubject(b))
		}
	}
	return lacking
}
