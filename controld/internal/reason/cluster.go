package reason

// Scheduled backups have stopped, or go on again.
const (
	BackupFailed   Reason = "BackupFailed"
	BackupsResumed Reason = "BackupsResumed"
	BackupOverdue  Reason = "BackupOverdue"
	BackupCaughtUp Reason = "BackupCaughtUp"
)
