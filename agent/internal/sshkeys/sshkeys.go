// Package sshkeys keeps Skein's keys in an authorized_keys file, and leaves
// every other line as it is, byte for byte.
package sshkeys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/pkg/agentproto"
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
// initial and added ones that are no longer declared. remember is given each
// new list of added keys, which names a key before it is written.
func Keep(path string, keys agentproto.Keys, added []string, remember func([]string)) error {
	path, err := target(path)
	if err != nil {
		return err
	}
	before, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	after, fresh, unusable := edit(string(before), keys, added)
	added = slices.Concat(added, slices.DeleteFunc(fresh, func(key string) bool { return slices.Contains(added, key) }))
	if after != string(before) {
		remember(added)
		if err := replace(path, after); err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	declared := identities(keys.Declared)
	remember(slices.DeleteFunc(slices.Clone(added), func(key string) bool { return !declared[identity(key)] }))
	return unusable
}

// edit returns the new content, and the keys that it adds.
func edit(content string, keys agentproto.Keys, added []string) (edited string, fresh []string, unusable error) {
	declared, ours, present := identities(keys.Declared), identities(slices.Concat(keys.Initial, added)), map[string]bool{}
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
			edited, present[key], fresh = edited+line+"\n", true, append(fresh, key)
		}
	}
	return edited, fresh, unusable
}
