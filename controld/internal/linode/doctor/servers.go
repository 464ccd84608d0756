package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/store/state"
)

func quorum(r *preflight.Report, e Evidence) {
	if e.Quorum {
		r.On("servers", "").Pass("the servers have a quorum")
	} else {
		r.On("servers", "").Fail("the servers have no quorum, so nothing can change", "start those that are down; see `skein cluster status`")
	}
}

func freeze(r *preflight.Report, e Evidence) {
	if c := state.ClusterOf(e.State); c != nil && c.Frozen != "" {
		r.On("servers", "").Warn("the cluster is frozen, so no machine is created or deleted: "+c.Frozen, "run `skein cluster resume` when that is settled")
	}
}

func unanswered(r *preflight.Report, s Server) {
	at := r.On("servers", "")
	at.Fail("the server does not answer: "+s.Err.Error(), "start it, or if it is gone for good run `skein cluster remove "+s.Name+"`")
	at.Unknown("its token, clock, settings, agent packages and address could not be checked", "run `skein doctor` once it answers")
}

func (e Evidence) heard() []Server {
	return slices.DeleteFunc(slices.Clone(e.Servers), func(s Server) bool { return s.Err != nil })
}

// agree passes a comparison only if every server took part in it.
func agree(at preflight.Topic, e Evidence, what string) {
	if len(e.heard()) < len(e.Servers) {
		at.Unknown("not all the servers' "+what+" could be compared", "run `skein doctor` once every server answers")
	} else if len(e.Servers) > 1 {
		at.Pass("the servers' %s agree", what)
	}
}

// differences lists each server's value, and is empty if they are all the same.
func differences(servers []Server, value func(Server) string) string {
	if !slices.ContainsFunc(servers, func(s Server) bool { return value(s) != value(servers[0]) }) {
		return ""
	}
	var each []string
	for _, s := range servers {
		each = append(each, cmp.Or(value(s), "none")+" on "+s.Name)
	}
	return strings.Join(each, ", ")
}

func settings(r *preflight.Report, e Evidence) {
	at, servers := r.On("settings", ""), e.heard()
	for _, name := range slices.Sorted(maps.Keys(servers[0].Settings)) {
		differs := differences(servers, func(s Server) string { return s.Settings[name] })
		if differs != "" && name == "version" {
			at.Warn("the servers run different versions: "+differs, "finish the upgrade")
		} else if differs != "" {
			at.Warn(name+" differs, so the cluster would behave differently under another leader: "+differs, "make it the same in each controld.yaml, and restart those servers")
		}
	}
	if len(r.Findings) == 0 {
		agree(at, e, "versions and settings")
	}
}

// Deadlines are stored as times of day, so a new leader with another clock
// moves them all. Linode's clock is known only to a second, plus the network's delay.
const (
	skewWarning       = 2 * time.Second
	linodeSkewWarning = 10 * time.Second
	skewFailure       = time.Minute
	setClock          = "turn on time synchronisation, as with `timedatectl set-ntp true`"
)

func clocks(r *preflight.Report, e Evidence) {
	at := r.On("clocks", "")
	fastest := slices.MaxFunc(e.heard(), func(a, b Server) int { return cmp.Compare(a.AheadAtLeast, b.AheadAtLeast) })
	slowest := slices.MinFunc(e.heard(), func(a, b Server) int { return cmp.Compare(a.AheadAtMost, b.AheadAtMost) })
	skew := fastest.AheadAtLeast - slowest.AheadAtMost
	message := fmt.Sprintf("the clock of %s is %s ahead of that of %s", fastest.Name, skew.Round(time.Second), slowest.Name)
	switch {
	case skew >= skewFailure:
		at.Fail(message, setClock)
	case skew >= skewWarning:
		at.Warn(message, setClock)
	default:
		agree(at, e, "clocks")
	}
}

func linodeClock(r *preflight.Report, _ Evidence, s Server) {
	at, skew, way := r.On("clocks", ""), s.LinodeAhead.Value.Abs(), "behind"
	if s.LinodeAhead.Value < 0 {
		way = "ahead of"
	}
	switch message := fmt.Sprintf("the clock is %s %s Linode's", skew.Round(time.Second), way); {
	case !s.LinodeAhead.Known():
		at.Unasked("the difference between this clock and Linode's", s.LinodeAhead.Err)
	case skew >= skewFailure:
		at.Fail(message, setClock)
	case skew >= linodeSkewWarning:
		at.Warn(message, setClock)
	default:
		at.Pass("the clock agrees with Linode's")
	}
}

func rotation(r *preflight.Report, e Evidence) {
	if now := state.Rotating(e.State); now != nil {
		r.On("servers", "").Warn(fmt.Sprintf("the %s is being rotated, and the old one still works", now.Status.Of), "run `skein cluster status` to see what the rotation is waiting for")
	}
}
