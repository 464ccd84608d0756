package admit

import (
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/state"
)

// MaskSecrets hides each line of every stored Secret in words that are to go into an Event.
func MaskSecrets(r state.Reader, words []string) []string {
	const shortest = 6 // As in an agent's logs: shorter lines would hide ordinary words.
	var lines []string
	for _, secret := range state.Secrets.List(r) {
		for _, data := range secret.Data {
			for line := range strings.Lines(string(data)) {
				if line = strings.TrimSpace(line); len(line) >= shortest {
					lines = append(lines, line)
				}
			}
		}
	}
	slices.SortFunc(lines, func(a, b string) int { return len(b) - len(a) })
	masked := slices.Clone(words)
	for i := range masked {
		for _, line := range lines {
			masked[i] = strings.ReplaceAll(masked[i], line, "[secret]")
		}
	}
	return masked
}
