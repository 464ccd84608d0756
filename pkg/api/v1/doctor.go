package v1

// Checkup is what the servers found when they examined themselves and the Linode account.
type Checkup struct {
	// Findings has the worst first.
	Findings []Finding `json:"findings"`
}

// Finding is the outcome of one check of one thing.
type Finding struct {
	// Check names what was checked, such as scopes or clocks.
	Check  string        `json:"check"`
	Result FindingResult `json:"result"`
	// Subjects are the servers or objects that it is about, if it is not about the whole cluster.
	Subjects []string `json:"subjects,omitempty"`
	Message  string   `json:"message"`
	// NextStep is what to do about it. Only a finding that passed has none.
	NextStep string `json:"nextStep,omitempty"`
}

// FindingResult is how a check ended.
type FindingResult string

// The results. What could not be checked is unknown, and has not passed.
const (
	FindingFailed  FindingResult = "failed"
	FindingWarning FindingResult = "warning"
	FindingUnknown FindingResult = "unknown"
	FindingPassed  FindingResult = "passed"
)

// Count returns how many findings have a result.
func (c Checkup) Count(result FindingResult) (n int) {
	for _, f := range c.Findings {
		if f.Result == result {
			n++
		}
	}
	return n
}
