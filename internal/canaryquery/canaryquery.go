// Package canaryquery puts machines in the place of the words that a canary's query may use.
package canaryquery

import (
	"fmt"
	"regexp"
	"strings"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var (
	placeholder = regexp.MustCompile(`\{\{[^{}]*\}\}`)
	// plain values need no backslash, so they read the same in each of PromQL's three kinds of quotes.
	plain = regexp.MustCompile(`^[-a-z0-9.]+$`)
)

// nothing matches no value. An empty pattern would match every series that lacks the label.
const nothing = "(a^)"

// Expand returns the query for these machines. Its error names a word that is unknown.
func Expand(query string, canary, others []*v1.Machine) (expanded string, err error) {
	expanded = placeholder.ReplaceAllStringFunc(query, func(word string) string {
		switch strings.Trim(word, "{} ") {
		case "canary":
			return anyOf(canary, name)
		case "others":
			return anyOf(others, name)
		case "canaryAddresses":
			return anyOf(canary, addresses)
		case "otherAddresses":
			return anyOf(others, addresses)
		}
		err = fmt.Errorf("%.80q is unknown; write {{canary}}, {{others}}, {{canaryAddresses}} or {{otherAddresses}}", word)
		return word
	})
	return expanded, err
}

func name(m *v1.Machine) []string { return []string{m.Name} }

func addresses(m *v1.Machine) []string {
	return []string{m.Status.Instance.PublicIPv4, m.Status.Instance.PrivateIP, m.Status.Instance.VPCAddress}
}

func anyOf(machines []*v1.Machine, values func(*v1.Machine) []string) string {
	var choices []string
	for _, m := range machines {
		for _, value := range values(m) {
			if plain.MatchString(value) {
				choices = append(choices, strings.ReplaceAll(value, ".", "[.]"))
			}
		}
	}
	if len(choices) == 0 {
		return nothing
	}
	return "(" + strings.Join(choices, "|") + ")"
}
