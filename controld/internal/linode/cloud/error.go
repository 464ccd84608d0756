package cloud

// Fault sorts failures by what an operator, or the planner, can do about them.
type Fault string

// The faults double as the reasons that operators see.
const (
	NoCapacity   Fault = "NoCapacity"
	AccountLimit Fault = "AccountLimit"
	BadToken     Fault = "BadToken" // also a token file that cannot be read
	MissingScope Fault = "MissingScope"
	WrongAccount Fault = "WrongAccount"
	Invalid      Fault = "InvalidField"
	RateLimited  Fault = "RateLimited"
	NotFound     Fault = "NotFound" // only a 404 with Linode's own JSON error body
	LabelTaken   Fault = "LabelTaken"
	// Unreachable means that the request provably never left, as with a refused
	// connection.
	Unreachable Fault = "LinodeUnreachable"
	// Outage is every other failure. A write may or may not have happened.
	Outage Fault = "LinodeOutage"
)

// Error is a failed call.
type Error struct {
	Fault Fault
	// Reason is Linode's own text, with the field if it named one. It is short,
	// on one line, and holds no control characters and no secret.
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// Is reports whether the call failed with fault f.
func (r Result) Is(f Fault) bool { return r.Err != nil && r.Err.Fault == f }

// Refused reports whether a write certainly did not happen.
func (e *Error) Refused() bool { return e.Fault != Outage && e.Fault != LabelTaken }
