// Package output keeps the recent output that `skein logs` shows, and keeps the
// contents of Secrets out of it.
package output

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
)

const (
	// Each source has its own allowance, so that a noisy one cannot push out the rest.
	sourceBytes = 32 << 10
	lineBytes   = 2 << 10
	// Masking shorter lines of a Secret would hide ordinary words.
	shortestSecret = 6
	// Where output goes to those who may not read Secrets, shorter ones are masked too, down to this.
	shortestWord = 4
)

// Source is the kind of work that a line comes from.
type Source string

// The sources.
const (
	Config    Source = "config"
	Readiness Source = "readiness"
	Drain     Source = "drain"
	Resume    Source = "resume"
	App       Source = "app"
)

// Log is a bounded, in-memory log. Its zero value is ready for concurrent use.
type Log struct {
	// Withhold is set while the machine may hold Secrets that Mask does not know.
	// What a program prints must then be neither logged nor quoted.
	Withhold atomic.Bool

	mu      sync.Mutex
	lines   []line
	bytes   map[Source]int
	secrets []string
	words   []string
	// count is how many lines there have been. Grown is closed at the next.
	count int
	grown chan struct{}
}

type line struct {
	source Source
	text   string
	number int
}

// Printf adds one or more lines.
func (l *Log) Printf(source Source, format string, args ...any) {
	message := l.Clean(fmt.Sprintf(format, args...))
	now := time.Now().UTC().Format(time.RFC3339)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes == nil {
		l.bytes = map[Source]int{}
	}
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	for part := range strings.Lines(message) {
		if len(part) > lineBytes {
			part = text.Line(part, lineBytes)
		}
		added := line{source, fmt.Sprintf("%s %-9s %s\n", now, source, strings.TrimSuffix(part, "\n")), l.count}
		l.count++
		l.lines = append(l.lines, added)
		l.bytes[source] += len(added.text)
		for l.bytes[source] > sourceBytes {
			oldest := slices.IndexFunc(l.lines, func(old line) bool { return old.source == source })
			l.bytes[source] -= len(l.lines[oldest].text)
			l.lines = slices.Delete(l.lines, oldest, oldest+1)
		}
	}
}

// String returns the lines, oldest first.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all strings.Builder
	for _, line := range l.lines {
		all.WriteString(line.text)
	}
	return all.String()
}

// From returns up to limit bytes of the lines that are numbered first or later,
// the number to ask for next, and a channel that is closed when the log grows.
func (l *Log) From(first, limit int) (lines string, next int, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	var all strings.Builder
	for _, line := range l.lines {
		if line.number < first {
			continue
		}
		if all.Len()+len(line.text) > limit {
			return all.String(), line.number, l.grown
		}
		all.WriteString(line.text)
	}
	return all.String(), l.count, l.grown
}

// Hide makes Mask hide each line of these Secrets, as well as those of earlier
// ones, whose files may still be on the machine.
func (l *Log) Hide(files []agentproto.SecretFile) {
	var values []string
	for _, file := range files {
		values = append(values, string(file.Data))
	}
	l.HideValues(values...)
}

// HideValues is Hide for Secrets that are no files.
func (l *Log) HideValues(values ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	secrets := slices.Clone(l.secrets)
	for _, value := range values {
		for part := range strings.Lines(value) {
			if part = strings.TrimSpace(part); len(part) >= shortestSecret {
				secrets = append(secrets, part)
			} else if len(part) >= shortestWord && !slices.Contains(l.words, part) {
				l.words = append(l.words, part)
			}
		}
		secrets = append(secrets, passwordsIn(value)...)
	}
	// Longest first, or masking a short one could leave the rest of a long one.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	l.secrets = slices.Compact(secrets)
}

var urlPassword = regexp.MustCompile(`://[^\s:/@]*:([^\s/]+)@`)

// passwordsIn finds those of the URLs in a value, as written and as meant, since programs print a URL's parts.
func passwordsIn(value string) (found []string) {
	for _, match := range urlPassword.FindAllStringSubmatch(value, -1) {
		meant, _ := url.PathUnescape(match[1]) // It is empty if the password is not escaped.
		found = append(found, ":"+match[1]+"@")
		for _, password := range []string{match[1], meant} {
			if len(password) >= shortestSecret {
				found = append(found, password)
			}
		}
	}
	return found
}

// Hidden returns what Mask hides, for a process that must mask without the agent.
func (l *Log) Hidden() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.secrets
}

// Mask replaces the contents of Secrets in s.
func (l *Log) Mask(s string) string {
	l.mu.Lock()
	secrets := l.secrets
	l.mu.Unlock()
	for _, secret := range secrets {
		s = strings.ReplaceAll(s, secret, "[secret]")
	}
	return s
}

// Clean is text.Clean with the contents of Secrets masked. It masks again
// afterwards, since dropping characters can put one together, as in UTF-16.
func (l *Log) Clean(s string) string {
	masked := l.Mask(s)
	if cleaned := text.Clean(masked); cleaned != masked {
		return l.Mask(cleaned)
	}
	return masked
}

// CleanForAll is Clean for output that status and notifiers show. It also masks short Secrets that stand as words.
func (l *Log) CleanForAll(s string) string {
	s = l.Clean(s)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, word := range l.words {
		if alone, err := regexp.Compile(`(^|\W)` + regexp.QuoteMeta(word) + `(\W|$)`); err == nil { // Bytes that are no text have been cleaned away.
			s = alone.ReplaceAllString(alone.ReplaceAllString(s, "$1[secret]$2"), "$1[secret]$2") // Neighbours share a boundary.
		}
	}
	return s
}

// TrimCut drops from the end of a text that was cut short what could be the start of a Secret.
func (l *Log) TrimCut(s string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	longest := 0
	s = strings.TrimRight(s, "\uFFFD") // The cut may have split a character.
	for _, secret := range l.secrets {
		for n := min(len(secret), len(s)); n > longest; n-- {
			if strings.HasSuffix(s, secret[:n]) {
				longest = n
			}
		}
	}
	return s[:len(s)-longest]
}
