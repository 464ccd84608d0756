package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RenewRequest gives a user a new credential, with the same role and scope.
type RenewRequest struct {
	// TTL is the new credential's life. Zero means as long as the last one's.
	TTL Duration `json:"ttl,omitempty"`
	// Grace is how long the earlier credentials go on working. Default 24h.
	Grace *Duration `json:"grace,omitempty"`
}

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
}

// RotationStatus describes a change of the cluster key or of the CA.
type RotationStatus struct {
	// ID is the RequestID that started it.
	ID    string        `json:"id"`
	Of    Rotated       `json:"of"`
	Phase RotationPhase `json:"phase"`
	// From and To name the old and the new key or CA.
	From       string       `json:"from"`
	To         string       `json:"to"`
	By         string       `json:"by"`
	StartedAt  metav1.Time  `json:"startedAt"`
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
	// Waiting says what keeps it from the next phase.
	Waiting string `json:"waiting,omitempty"`
	// Hold keeps both CAs in use until it is lifted. Held is set once nothing else is awaited.
	Hold bool `json:"hold,omitempty"`
	Held bool `json:"held,omitempty"`
}

// Rotated is what a rotation changes.
type Rotated string

// The things that can be rotated.
const (
	RotatedKey Rotated = "cluster key"
	RotatedCA  Rotated = "CA"
)

// RotationPhase is a step that every server confirms before the next begins.
type RotationPhase string

// A key goes through Switch, Reseal and Retire; a CA through Trust, Move, Switch and Retire.
const (
	RotationTrust  RotationPhase = "Trust"
	RotationMove   RotationPhase = "Move"
	RotationSwitch RotationPhase = "Switch"
	RotationReseal RotationPhase = "Reseal"
	RotationRetire RotationPhase = "Retire"
	RotationDone   RotationPhase = "Done"
)

// Authority is the certificate authority that users should trust.
type Authority struct {
	// Certificate is in PEM.
	Certificate string `json:"certificate"`
}
