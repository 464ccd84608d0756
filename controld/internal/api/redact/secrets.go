package redact

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// MaskSecrets hides each line of every stored Secret in words that are to go into the audit trail.
// The result tells whether a word is a Secret, so only an admin may see it.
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

// ForgetSecrets keeps a plan from confirming a guess. On a private draft, it puts random
// values in place of the present and former ones of each Secret among objects, apart
// from those that known claims. It returns the names of the Secrets that it changed.
func ForgetSecrets(d *state.Draft, objects []v1.Object, known func(secret, key string) bool) (names []string) {
	for _, o := range objects {
		written, ok := o.(*v1.Secret)
		if !ok || len(written.Data) == 0 || state.Secrets.Get(d, written.Name) == nil {
			continue
		}
		stored, forgot := new(*state.Secrets.Get(d, written.Name)), false
		stored.Data = maps.Clone(stored.Data)
		for key := range stored.Data {
			if !known(stored.Name, key) {
				stored.Data[key], forgot = []byte(rand.Text()), true
			}
		}
		if forgot {
			state.Secrets.Put(d, stored)
			state.EarlierSecrets.Delete(d, stored.Name)
			names = append(names, stored.Name)
		}
	}
	for _, h := range state.Histories.List(d) {
		for i, former := range h.FormerSecrets {
			if slices.Contains(names, former.Secret) && !known(former.Secret, former.Key) {
				h = new(*h)
				h.FormerSecrets = slices.Clone(h.FormerSecrets)
				h.FormerSecrets[i].Data = []byte(rand.Text())
				state.Histories.Put(d, h)
			}
		}
	}
	return names
}
