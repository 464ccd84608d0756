package kinds

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/table"
	"github.com/skein-fleet/skein/internal/validation"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var job = Kind{
	defaults: func(o v1.Object) []string { validation.DefaultJob(&o.(*v1.Job).Spec); return nil },
	check:    func(r *validation.Report, spec *field.Path, o v1.Object) { r.Job(spec, &o.(*v1.Job).Spec) },
	cells:    jobCells,
}

func jobCells(o v1.Object, c table.Common) []table.Cell {
	spec, status := &o.(*v1.Job).Spec, &o.(*v1.Job).Status
	schedule := cmp.Or(spec.Schedule, &v1.JobSchedule{})
	last, outcome, next := table.JobTimes(o.(*v1.Job), c.Now)
	return []table.Cell{
		c.Name, table.Plain("Fleet", spec.Fleet), table.Plain("Schedule", schedule.Cron), table.Wide("Time-zone", schedule.TimeZone),
		table.Plain("Last-run", last), table.Plain("Outcome", outcome), table.Plain("Next-in", next), c.Age, table.Waiting(status.Waiting),
		table.Wide("Machines", string(spec.Machines)), table.Wide("Command", table.Command(spec.Command)),
	}
}
