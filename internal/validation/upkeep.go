package validation

import (
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func (r *Report) upkeep(at *field.Path, u *v1.Upkeep) {
	if u == nil {
		return
	}
	r.notNegative(at.Child("maxLifetime"), u.MaxLifetime)
	if u.Reboot != "" {
		OneOf(r, at.Child("reboot"), u.Reboot, v1.RebootNever, v1.RebootWhenRequired)
	}
	if u.Agent != "" {
		OneOf(r, at.Child("agent"), u.Agent, v1.AgentManual, v1.AgentAuto)
	}
	for i, w := range AtMost(r, at.Child("windows"), u.Windows, maxSchedules) {
		r.window(at.Child("windows").Index(i), w)
	}
}

func upkeepWarnings(o v1.Owner) (warnings []string) {
	if len(o.GetOwnerReferences()) > 0 {
		return nil
	}
	u := v1.UpkeepOf(o)
	if life := u.MaxLifetime.Std(); life > 0 && life < 24*time.Hour {
		// A machine outlives maxLifetime while its successor starts, so it begins another hour, and lives at least a minute.
		warnings = append(warnings, fmt.Sprintf("%s: spec.upkeep.maxLifetime is only %s, and Linode bills each instance for whole hours, so the fleet can cost up to %.1f times as much",
			v1.RefOf(o), u.MaxLifetime, (math.Floor(life.Hours())+1)/max(life, time.Minute).Hours()))
	}
	if len(u.Windows) > 0 && u.MaxLifetime == 0 && u.Reboot != v1.RebootWhenRequired && u.Agent != v1.AgentAuto {
		warnings = append(warnings, fmt.Sprintf("%s: spec.upkeep.windows applies only to maxLifetime, reboot and agent, and none of them is set; rollouts and healing ignore it", v1.RefOf(o)))
	}
	return warnings
}
