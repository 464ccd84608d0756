package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// KeyUncopiedSince is when backups began to need a cluster key that no operator is known
	// to have been told of. Earlier backups are kept while it is set. It outlasts later rotations.
	KeyUncopiedSince *metav1.Time `json:"keyUncopiedSince,omitempty" level:"3"`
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
