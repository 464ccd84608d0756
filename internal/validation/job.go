package validation

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const maxRetries = 10

// DefaultJob fills in a job's defaults.
func DefaultJob(spec *v1.JobSpec) {
	OrElse(&spec.Machines, v1.JobOnOne)
	OrElse(&spec.Timeout, v1.Duration(time.Hour))
}

// Job checks the spec of a job.
func (r *Report) Job(at *field.Path, spec *v1.JobSpec) {
	r.Name(at.Child("fleet"), spec.Fleet, maxOwnerName)
	r.Command(at.Child("command"), spec.Command)
	if s := spec.Schedule; s != nil {
		r.cron(at.Child("schedule"), s.Cron, s.TimeZone)
	}
	OneOf(r, at.Child("machines"), spec.Machines, v1.JobOnOne, v1.JobOnAll)
	r.runTime(at.Child("timeout"), spec.Timeout)
	r.Between(at.Child("retries"), int(spec.Retries), 0, maxRetries)
}
