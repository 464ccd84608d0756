package reason

// An application does not run, or a change waits for what comes before it.
const (
	AppCrashing    Reason = "AppCrashing"
	AppFailed      Reason = "AppFailed"
	AfterFleet     Reason = "AfterFleet"
	AfterUndone    Reason = "AfterUndone"
	DiskFull       Reason = "DiskFull"
	Fetching       Reason = "Fetching"
	FetchFailed    Reason = "FetchFailed"
	ReleasePending Reason = "ReleasePending"
	ReleaseRunning Reason = "ReleaseRunning"
	ReleaseFailed  Reason = "ReleaseFailed"
	ReleaseUnknown Reason = "ReleaseUnknown"
	Withheld       Reason = "Withheld"
)

// A job's run waits, is under way, or went wrong.
const (
	JobWaiting Reason = "JobWaiting"
	JobRunning Reason = "JobRunning"
	JobFailed  Reason = "JobFailed"
	JobUnknown Reason = "JobUnknown"
	JobMissed  Reason = "JobMissed"
	// AwaitingRun is the wait of a drain.
	AwaitingRun Reason = "AwaitingRun"
)

// OfApp reports whether a machine is unready because its application does not keep running.
func OfApp(why string) bool { return AppCrashing.Is(why) || AppFailed.Is(why) }
