package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Autoscale has a fleet's size follow its load.
type Autoscale struct {
	// Min is the least size. Default 1. With 0, it takes a prometheus metric or a schedule to scale the fleet up from 0.
	Min *int32 `json:"min,omitempty"`
	// Max is the greatest size.
	Max int32 `json:"max"`
	// MaxMonthlyCost limits the size to what this many US dollars buy for a month. It never goes below min.
	MaxMonthlyCost *float64 `json:"maxMonthlyCost,omitempty"`
	// Metrics each ask for their total divided by their target, rounded up. The largest answer wins.
	Metrics []Metric `json:"metrics,omitempty"`
	// Warmup is how long after it is first Ready a machine's samples start to count. Default 2m.
	Warmup *Duration `json:"warmup,omitempty"`
	// ScaleIn says when surplus machines go.
	ScaleIn ScaleIn `json:"scaleIn,omitzero"`
	// Predictive also grows the fleet ahead of a daily or weekly rhythm. It never removes a machine.
	Predictive bool `json:"predictive,omitempty"`
	// Schedules raise the least size at set times.
	Schedules []Schedule `json:"schedules,omitempty"`
}

// ScaleIn says when surplus machines go.
type ScaleIn struct {
	// After is how long the load must have stayed lower. Default 10m.
	After *Duration `json:"after,omitempty"`
	// UseBilledHour keeps a surplus machine serving until the hour that Linode bills for it is nearly over. Default true.
	UseBilledHour *bool `json:"useBilledHour,omitempty"`
}

// Metric is one measure of load. Exactly one field is set.
type Metric struct {
	// CPU is the share of time that the processors are busy.
	CPU *Utilisation `json:"cpu,omitempty"`
	// Memory is the share of memory that is not available to new work.
	Memory *Utilisation `json:"memory,omitempty"`
	// Exec is a number that each machine prints.
	Exec *ExecMetric `json:"exec,omitempty"`
	// Prometheus is a total for the whole fleet, which the leader asks for.
	Prometheus *PrometheusMetric `json:"prometheus,omitempty"`
}

// Utilisation is how full machines should be.
type Utilisation struct {
	// Target is a percentage, averaged over serving machines.
	Target float64 `json:"target"`
}

// ExecMetric is a number that each machine prints.
type ExecMetric struct {
	// Command is a program and its arguments. It runs each heartbeat, and must print one number within it. No shell is involved.
	Command []string `json:"command"`
	// Target is what one machine should print.
	Target float64 `json:"target"`
}

// PrometheusMetric is a total for the whole fleet.
type PrometheusMetric struct {
	PrometheusQuery `json:",inline"`
	// PerMachine is how much of the total one machine should carry.
	PerMachine float64 `json:"perMachine"`
}

// PrometheusQuery asks a Prometheus server for one number.
type PrometheusQuery struct {
	// URL is the server's address, such as http://10.0.0.5:9090. Every Skein server must be able to reach it.
	URL string `json:"url"`
	// Query is PromQL that gives one series.
	Query string `json:"query"`
	// Secret holds a bearer token.
	Secret *SecretKey `json:"secret,omitempty"`
	// Auth gives basic authentication or further headers, as Grafana Cloud and Mimir need.
	Auth *PrometheusAuth `json:"auth,omitempty" level:"3"`
}

// PrometheusAuth says who asks a Prometheus server.
type PrometheusAuth struct {
	// Username is the user for basic authentication. At Grafana Cloud it is the instance's id, in quotes.
	Username string `json:"username,omitempty"`
	// Password is that user's password or token.
	Password *SecretValue `json:"password,omitempty"`
	// HeadersFrom gives further headers, such as X-Scope-OrgID, whose values are kept in Secrets.
	HeadersFrom map[string]SecretValue `json:"headersFrom,omitempty"`
}

// SecretKey names one value of a Secret.
type SecretKey struct {
	// Name is the Secret's name.
	Name string `json:"name"`
	// Key is the key inside it.
	Key string `json:"key"`
}

// Window is a span of time that recurs.
type Window struct {
	// Cron says when it opens: minute, hour, day, month and weekday.
	Cron string `json:"cron"`
	// TimeZone is a name such as Europe/Berlin. Default UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// For is how long it stays open.
	For Duration `json:"for"`
}

// Schedule raises a fleet's least size while its window is open.
type Schedule struct {
	// Name identifies it in status and Events.
	Name   string `json:"name"`
	Window `json:",inline"`
	// Min is the least size meanwhile.
	Min int32 `json:"min"`
}

// AutoscaleStatus is the autoscaler's last decision. It is stored when that changes, and hourly.
type AutoscaleStatus struct {
	// Desired is the size that is called for. Replicas stays above it while machines serve out their paid hours.
	Desired int32 `json:"desired"`
	// Reason says what sets it: Metric, Schedule, Forecast, Min, Max, MaxMonthlyCost, MaxMachines, Protected, Canary, ScaleInDelay, Warmup, Measuring or MetricMissing.
	Reason string `json:"reason"`
	// Message gives the arithmetic.
	Message string `json:"message"`
	// At is when the metrics were read.
	At metav1.Time `json:"at"`
	// Metrics follow the order of the spec.
	Metrics []MetricStatus `json:"metrics,omitempty"`
	// Leaving names the machines that were chosen by a scale-in, as of at.
	Leaving []string `json:"leaving,omitempty"`
}

// MetricStatus is one reading of a metric.
type MetricStatus struct {
	// Name is its kind, with its place in the list if several have that kind.
	Name string `json:"name"`
	// Value is the average over machines, or a prometheus metric's total. It is absent without a reading.
	Value *float64 `json:"value,omitempty"`
	// Target is its target or perMachine.
	Target float64 `json:"target"`
	// Needs is the size that the value asks for.
	Needs int32 `json:"needs"`
	// Missing says why the reading is absent or incomplete. The fleet does not shrink meanwhile.
	Missing string `json:"missing,omitempty"`
}

// FleetAutoscale is what the leader makes of a fleet's load at this moment.
type FleetAutoscale struct {
	Ref             `json:",inline"`
	AutoscaleStatus `json:",inline"`
}

// AutoscaleRange is how far an autoscaled fleet may move.
type AutoscaleRange struct {
	// Min and Max count machines. Max allows for maxMonthlyCost.
	Min int `json:"min"`
	Max int `json:"max"`
	// The costs are in US dollars, and absent if Linode's prices are unknown.
	MonthlyCostMin *float64 `json:"monthlyCostMin,omitempty"`
	MonthlyCostMax *float64 `json:"monthlyCostMax,omitempty"`
}

// AutoscaleOf returns nil for an owner that is not autoscaled.
func AutoscaleOf(o Owner) *Autoscale {
	if o == nil || o.RolloutSpec() == nil {
		return nil
	}
	return o.RolloutSpec().Autoscale
}
