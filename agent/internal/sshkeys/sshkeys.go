// Package sshkeys keeps Skein's keys in an authorized_keys file, and leaves
// every other line as it is, byte for byte.
package sshkeys

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/internal/agentproto"
)

// RootFile is where Linode puts root's keys.
const RootFile = "/root/.ssh/authorized_keys"

// keyLine is a key's type and blob, after any options, whose quotes may hold spaces.
var keyLine = regexp.MustCompile(`^\s*(?:(?:[^\s"#]|"(?:\\.|[^"\\])*")(?:[^\s"]|"(?:\\.|[^"\\])*")*\s+)??((?:ssh|ecdsa|sk)-[\w@.-]+)\s+([^\s"]+)`)

// identity is a line's type and blob, or empty if it has no key.
func identity(line string) string {
	match := keyLine.FindStringSubmatch(line)
	if match == nil {
		return ""
	}
	return match[1] + " " + match[2]
}

func identities(lines []string) map[string]bool {
	set := map[string]bool{}
	for _, line := range lines {
		set[identity(line)] = true
	}
	delete(set, "")
	return set
}

// Keep adds the declared keys that the file lacks, and removes those of the
// initial and known ones that are no longer declared. A key is known from when
// it is declared, whoever wrote it, until it has been removed. remember is given
// each new list of known keys, which names a key before it is written.
func Keep(path string, keys agentproto.Keys, known []string, remember func([]string)) error {
	known = slices.Sorted(maps.Keys(identities(slices.Concat(known, keys.Declared))))
	remember(known)
	path, err := target(path)
	if err != nil {
		return err
	}
	before, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	after, unusable := edit(string(before), keys, known)
	if after != string(before) {
		if err := replace(path, after); err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	remember(slices.Sorted(maps.Keys(identities(keys.Declared))))
	return unusable
}

// edit returns the new content.
func edit(content string, keys agentproto.Keys, known []string) (edited string, unusable error) {
	declared, ours, present := identities(keys.Declared), identities(slices.Concat(keys.Initial, known)), map[string]bool{}
	var kept strings.Builder
	for line := range strings.Lines(content) {
		if key := identity(line); declared[key] || !ours[key] {
			present[key] = true
			kept.WriteString(line)
		}
	}
	edited = kept.String()
	for i, line := range keys.Declared {
		line = strings.TrimSpace(line)
		switch key := identity(line); {
		case key == "" || strings.ContainsAny(line, "\r\n"):
			unusable = fmt.Errorf("authorizedKeys[%d] is not one line with a key's type and the key; correct it", i)
		case !present[key]:
			if edited != "" && !strings.HasSuffix(edited, "\n") {
				edited += "\n"
			}
			edited, present[key] = edited+line+"\n", true
		}
	}
	return edited, unusable
}
