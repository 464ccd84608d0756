// Package names makes the names and labels that Skein gives to what it creates.
package names

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/model/revision"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// NewUID makes a version 4 UUID.
func NewUID(r *rand.Rand) types.UID {
	a, b := r.Uint64(), r.Uint64()
	return types.UID(fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x", a>>32, a>>16&0xffff, a&0xfff, b>>48&0x3fff|0x8000, b&(1<<48-1)))
}

const alphabet = "bcdfghjklmnpqrstvwxz2456789"

// Suffix makes five random characters that spell no word.
func Suffix(r *rand.Rand) string {
	var s [5]byte
	for i := range s {
		s[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(s[:])
}

// InstanceLabel fits a name and part of a uid to Linode's rules: at most 64
// characters, a letter first, and no two hyphens together.
func InstanceLabel(name string, uid types.UID) string {
	const room = 64 - len("-12345678")
	if name[0] < 'a' {
		name = "m" + name
	}
	words := strings.FieldsFunc(name[:min(len(name), room)], func(r rune) bool { return r == '-' })
	return strings.Join(append(words, string(uid[:8])), "-")
}

var instanceLabel = regexp.MustCompile(`(-[` + alphabet + `]{5}|^.{52,})-[0-9a-f]{8}$`)

// IsInstanceLabel reports whether a label has the form that machines give their
// instances: a name that ends in a suffix or was cut short, and part of a uid.
func IsInstanceLabel(label string) bool { return instanceLabel.MatchString(label) }

// NodeLabel is the label of the NodeBalancer nodes of the instance with this
// label. Those may be only half as long.
func NodeLabel(instanceLabel string) string { return "skein-" + revision.Hash(instanceLabel) }

var nodeLabel = regexp.MustCompile(`^skein-[0-9a-f]{16}$`)

// IsNodeLabel reports whether a label has the form that NodeLabel gives.
func IsNodeLabel(label string) bool { return nodeLabel.MatchString(label) }

var ownerLabels = map[string]string{
	v1.KindMachinePool: v1.LabelPool, v1.KindMachineDeployment: v1.LabelDeployment, v1.KindMachineSet: v1.LabelSet,
}

// OwnerLabel is the label by which an owner of this kind marks all that is below it.
func OwnerLabel(kind string) string { return ownerLabels[kind] }

// Lineage returns the labels that name an owner and those above it.
func Lineage(owner v1.Owner) map[string]string {
	labels := map[string]string{OwnerLabel(v1.RefOf(owner).Kind): owner.GetName()}
	for _, key := range ownerLabels {
		if name := owner.GetLabels()[key]; name != "" {
			labels[key] = name
		}
	}
	return labels
}
