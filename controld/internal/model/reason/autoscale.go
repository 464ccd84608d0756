package reason

// An autoscaled fleet does not have the size that its load calls for.
const (
	MetricMissing  Reason = "MetricMissing"
	MaxMonthlyCost Reason = "MaxMonthlyCost"
	BilledHour     Reason = "BilledHour"
)
