package validation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/skein-fleet/skein/internal/window"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	maxMetrics, maxSchedules = 8, 64
	maxQuery, maxURL         = 8192, 2048
	maxWindow                = v1.Duration(366 * 24 * time.Hour)
)

func defaultAutoscale(a *v1.Autoscale) {
	if a == nil {
		return
	}
	OrElse(&a.Min, new(int32(1)))
	OrElse(&a.Warmup, new(v1.Duration(2*time.Minute)))
	OrElse(&a.ScaleIn.After, new(v1.Duration(10*time.Minute)))
	OrElse(&a.ScaleIn.UseBilledHour, new(true))
}

func (r *Report) autoscale(at *field.Path, spec *v1.MachineDeploymentSpec) {
	a := spec.Autoscale
	if a == nil {
		return
	}
	at = at.Child("autoscale")
	if spec.Slots != nil {
		r.Forbidden(at, "cannot be used with spec.slots, whose volumes stay billed after a scale-in; remove one of them, and resize a fleet with slots with `skein scale`")
	}
	if a.Max == 0 {
		r.Required(at.Child("max"), "give the most machines that the fleet may have")
	} else {
		r.Between(at.Child("max"), int(a.Max), 1, maxReplicas)
	}
	r.floor(at.Child("min"), *a.Min, 0, a.Max)
	if a.MaxMonthlyCost != nil {
		r.aboveZero(at.Child("maxMonthlyCost"), *a.MaxMonthlyCost)
	}
	r.notNegative(at.Child("warmup"), *a.Warmup)
	r.notNegative(at.Child("scaleIn", "after"), *a.ScaleIn.After)
	queried := slices.ContainsFunc(a.Metrics, func(m v1.Metric) bool { return m.Prometheus != nil })
	switch {
	case len(a.Metrics)+len(a.Schedules) == 0:
		r.Required(at.Child("metrics"), "give a metric, such as cpu: {target: 60}, or a schedule")
	case *a.Min == 0 && !queried && len(a.Schedules) == 0:
		r.Invalid(at.Child("min"), "with no machines there is nothing to measure, so the fleet could never scale up from 0; raise it to 1, or add a prometheus metric or a schedule")
	case a.Predictive && len(a.Metrics) == 0:
		r.Forbidden(at.Child("predictive"), "predictive scaling needs a metric, and there is none; add one, or remove this")
	}
	if r.TooMany(at.Child("metrics"), len(a.Metrics), maxMetrics) {
		return
	}
	for i, m := range a.Metrics {
		r.metric(at.Child("metrics").Index(i), m)
	}
	named := map[string]bool{}
	for i, s := range AtMost(r, at.Child("schedules"), a.Schedules, maxSchedules) {
		at := at.Child("schedules").Index(i)
		r.Name(at.Child("name"), s.Name, MaxName)
		r.unique(at.Child("name"), "schedule", s.Name, named)
		r.window(at, s.Window)
		r.floor(at.Child("min"), s.Min, 1, a.Max)
	}
}

func (r *Report) floor(at *field.Path, n, least, most int32) {
	if n < least {
		r.Invalid(at, "must be at least %d, not %d", least, n)
	} else if most > 0 && n > most {
		r.Invalid(at, "%d is above spec.autoscale.max (%d); lower it, or raise max", n, most)
	}
}

func (r *Report) aboveZero(at *field.Path, n float64) {
	if n <= 0 {
		r.Invalid(at, "must be a number above 0, not %v", n)
	}
}

func (r *Report) metric(at *field.Path, m v1.Metric) {
	r.exactlyOne(at, "cpu, memory, exec and prometheus", m.CPU != nil, m.Memory != nil, m.Exec != nil, m.Prometheus != nil)
	r.utilisation(at.Child("cpu"), m.CPU)
	r.utilisation(at.Child("memory"), m.Memory)
	if e := m.Exec; e != nil {
		if len(e.Command) == 0 {
			r.Required(at.Child("exec", "command"), "give a program and its arguments, such as [/usr/local/bin/busy-workers]")
		} else {
			r.Command(at.Child("exec", "command"), e.Command)
		}
		r.aboveZero(at.Child("exec", "target"), e.Target)
	}
	if p := m.Prometheus; p != nil {
		r.prometheus(at.Child("prometheus"), p.PrometheusQuery)
		r.aboveZero(at.Child("prometheus", "perMachine"), p.PerMachine)
	}
}

func (r *Report) utilisation(at *field.Path, u *v1.Utilisation) {
	if u != nil && (u.Target < 1 || u.Target > 100) {
		r.Invalid(at.Child("target"), "must be a percentage from 1 to 100, such as 60, not %v", u.Target)
	}
}

func (r *Report) cron(at *field.Path, line, zone string) {
	if err := window.CheckCron(line); err != nil {
		before := len(r.errs)
		r.Invalid(at.Child("cron"), "%s %s", quote(line), err)
		r.errs[before:].WithOrigin(cronOrigin + line)
	}
	if _, err := window.Zone(zone); err != nil {
		r.Invalid(at.Child("timeZone"), "%s %s", quote(zone), err)
	}
}

func (r *Report) window(at *field.Path, w v1.Window) {
	r.cron(at, w.Cron, w.TimeZone)
	if w.For <= 0 || w.For > maxWindow {
		r.Invalid(at.Child("for"), "must say how long it stays open, such as 10h, and be at most a year")
	}
}
