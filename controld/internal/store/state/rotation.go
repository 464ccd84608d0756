package state

import v1 "github.com/skein-fleet/skein/pkg/api/v1"

// Rotation is the latest change of the cluster key or of the CA.
type Rotation struct {
	Status v1.RotationStatus `json:"status"`
	// NextCert and NextKey are the new CA's, until it is the cluster's.
	NextCert []byte `json:"nextCert,omitempty"`
	NextKey  []byte `json:"nextKey,omitempty"`
	// Force stops the wait for agents that have not confirmed.
	Force bool `json:"force,omitempty"`
}

// GetName implements Record.
func (*Rotation) GetName() string { return singleton }

// Succession is a former CA's certificate, and its endorsement of the next.
type Succession struct {
	Former      []byte `json:"former"`
	Endorsement []byte `json:"endorsement"`
}

// FormerJoin lets a machine enrol with a secret that an earlier cluster key gave
// it. It is keyed by the machine's uid.
type FormerJoin struct {
	Key
	Hashes []string `json:"hashes"`
}

// The tables of rotations.
var (
	Rotations   = table[Rotation]("rotation").since(2)
	FormerJoins = table[FormerJoin]("formerJoin").since(2)
)

// LastRotation returns nil if there has been none.
func LastRotation(r Reader) *Rotation { return Rotations.Get(r, singleton) }

// Rotating returns the rotation that is under way, or nil.
func Rotating(r Reader) *Rotation {
	if last := LastRotation(r); last != nil && last.Status.Phase != v1.RotationDone {
		return last
	}
	return nil
}

// CAToTrust returns the certificate that users should hold. That is the new one
// as soon as every server can be verified with it.
func CAToTrust(r Reader) []byte {
	if now := Rotating(r); now != nil && now.Status.Phase == v1.RotationMove {
		return now.NextCert
	}
	return ClusterOf(r).CACert
}
