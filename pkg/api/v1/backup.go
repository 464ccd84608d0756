package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BackupStatus says how scheduled backups go.
type BackupStatus struct {
	// Every is the time between backups.
	Every Duration `json:"every"`
	// Target is the folder or the s3:// address that they go to.
	Target string `json:"target"`
	// Since is when the schedule began.
	Since metav1.Time `json:"since"`
	// Last is the newest backup that was written and verified.
	Last *Backup `json:"last,omitempty"`
	// Failure is why the latest try failed, and is empty after a success.
	Failure string `json:"failure,omitempty"`
	// Overdue is set when two intervals have passed without a backup.
	Overdue bool `json:"overdue,omitempty"`
}

// Backup describes one scheduled backup.
type Backup struct {
	// Name is the file's, within the target.
	Name string      `json:"name"`
	At   metav1.Time `json:"at"`
	Size int64       `json:"size"`
	// Server is the one that wrote it, and so holds it if the target is a folder.
	Server string `json:"server"`
	// KeyID names the cluster key that opens it.
	KeyID string `json:"keyID"`
	// Lacks names each bundle that no server could give, and what uses it.
	Lacks []string `json:"lacks,omitempty" level:"3"`
}
