package reason

// A notifier's messages do not arrive.
const (
	DeliveryFailing      Reason = "DeliveryFailing"
	NotificationsDropped Reason = "NotificationsDropped"
)

// A canary is being judged, or has been.
const (
	Analysing      Reason = "Analysing"
	AnalysisNoData Reason = "AnalysisNoData"
	AnalysisFailed Reason = "AnalysisFailed"
)
