package reason

import "github.com/skein-fleet/skein/controld/internal/store/state"

// What users do through the API. Neither is a cause for waiting.
const (
	// Audit is the reason of the Event that each write leaves.
	Audit = state.AuditReason
	// Test is the reason of the message that `skein notifier test` sends.
	Test = "Test"
)
