package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
)

// explainAccess names the machines that still admit a user whom the template has dropped.
// Linode does not reveal a user's keys, so only a new instance is known to lack them.
func (p *pass) explainAccess() {
	r, users := p.r, map[string]bool{}
	var machines []string
	for _, m := range r.Members {
		given, admits := lifecycle.Provider(m.Machine).AuthorizedUsers, false
		if len(given) == 0 || m.Status.Removal != nil || m.Status.Instance.ID == 0 || m.Status.Instance.Adopted {
			continue
		}
		for _, user := range given {
			if !slices.Contains(m.Domain.Target.Value().AuthorizedUsers, user) {
				users[user], admits = true, true
			}
		}
		if admits {
			machines = append(machines, m.Name)
		}
	}
	if len(machines) == 0 {
		return
	}
	until := "you run `skein replace machine/" + machines[0] + "`, and the same for each other"
	if r.Rolls() {
		until = "you run `skein rollout restart " + r.Ref.String() + "`, or `skein replace` on each"
	}
	p.Trouble(reason.FormerUserAdmitted, fmt.Sprintf("authorizedUsers no longer has %s, whose SSH keys still work on %s",
		strings.Join(slices.Sorted(maps.Keys(users)), ", "), reason.Names(machines)), until)
}
