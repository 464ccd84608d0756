package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Analysis judges a canary, and then resumes the rollout or stops it.
type Analysis struct {
	// For is how long every check must stay within its limits. Time without data does not count. Default 5m.
	For Duration `json:"for,omitempty"`
	// Checks are asked once a heartbeat. One value beyond a limit fails the canary.
	Checks []AnalysisCheck `json:"checks"`
}

// AnalysisCheck is a number and its limits.
type AnalysisCheck struct {
	// Name stands for the check in messages.
	Name string `json:"name"`
	// Prometheus gives the number. In its query, {{canary}} and {{others}} become regular expressions for the machines' names, and {{canaryAddresses}} and {{otherAddresses}} for their IPv4 addresses.
	Prometheus PrometheusQuery `json:"prometheus"`
	// Min is the lowest value that passes.
	Min *float64 `json:"min,omitempty"`
	// Max is the highest value that passes.
	Max *float64 `json:"max,omitempty"`
}

// AnalysisOf returns nil if the owner's canary waits for an operator.
func AnalysisOf(o Owner) *Analysis {
	if spec := o.RolloutSpec(); spec != nil {
		return spec.Strategy.Analysis
	}
	return nil
}

// AnalysisStatus is how far the judging of a canary has come.
type AnalysisStatus struct {
	// Verdict is Running, Passed, Failed or Overruled.
	Verdict Verdict `json:"verdict"`
	// Message gives the checks' values, or the cause of a failure.
	Message string `json:"message,omitempty"`
	// Canary lists the machines that are judged.
	Canary []string `json:"canary"`
	// Spec is a hash of the analysis that is run. Another one starts over.
	Spec string `json:"spec"`
	// StartedAt is when the canary was in place.
	StartedAt metav1.MicroTime `json:"startedAt"`
	// Watched is how long the checks are known to have held.
	Watched Duration `json:"watched,omitempty"`
	// CountedAt is when watched was last brought up to date. It is absent while a check has no data.
	CountedAt metav1.MicroTime `json:"countedAt,omitzero"`
	// MissingSince is when a check last lost its data.
	MissingSince metav1.MicroTime `json:"missingSince,omitzero"`
}

// Verdict is the outcome of an analysis.
type Verdict string

// The verdicts.
const (
	VerdictRunning   Verdict = "Running"
	VerdictPassed    Verdict = "Passed"
	VerdictFailed    Verdict = "Failed"
	VerdictOverruled Verdict = "Overruled"
)
