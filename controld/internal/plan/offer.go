package plan

import (
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// Offer is the agent that the leader holds packages of.
type Offer struct {
	Version string
	// Digests has each package's SHA-256 by its kind, such as deb-amd64.
	Digests map[string]string
}

// Offer returns the agent on offer, which has no digests if there is none.
func (s Settings) Offer() Offer {
	if s.Agents == nil {
		return Offer{}
	}
	return s.Agents()
}

// Older orders two versions of the agent. It is false if either is no version.
func Older(have, offered string) bool {
	a, errA := parse(have)
	b, errB := parse(offered)
	if errA != nil || errB != nil {
		return false
	}
	// A build between releases is 1.2.0+3.gabc1234, three commits after 1.2.0.
	commits := func(v *version.Version) int {
		count, _, _ := strings.Cut(v.BuildMetadata(), ".")
		n, _ := strconv.Atoi(count)
		return n
	}
	return a.LessThan(b) || !b.LessThan(a) && commits(a) < commits(b)
}

var candidate = regexp.MustCompile(`^([^-+]+-[a-zA-Z]+)0*([0-9])`)

// parse puts rc10 after rc9, as dpkg and rpm do.
func parse(text string) (*version.Version, error) {
	return version.Parse(candidate.ReplaceAllString(text, "$1.$2"))
}
