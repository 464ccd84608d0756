package reason

// Scheduled backups have stopped, or go on again.
const (
	BackupFailed   Reason = "BackupFailed"
	BackupsResumed Reason = "BackupsResumed"
	BackupOverdue  Reason = "BackupOverdue"
	BackupCaughtUp Reason = "BackupCaughtUp"
	// BackupIncomplete says that backups go on without a bundle that is lost.
	BackupIncomplete Reason = "BackupIncomplete"
)
