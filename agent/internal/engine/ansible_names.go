package engine

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
)

// missingNames are the errors in which Ansible quotes a name, not a value. Only
// the name is taken from them, since the words around it may hold values.
var missingNames = []struct {
	pattern *regexp.Regexp
	says    string
}{
	{regexp.MustCompile(`[Tt]he role '([\w./-]+)' was not found`), "the role '%s' was not found"},
	{regexp.MustCompile(`(?:resolve module/action|Cannot resolve) '([\w.-]+)'`), "couldn't resolve module/action '%s'"},
	{regexp.MustCompile(`'(\w+)' is undefined`), "undefined variable '%s'"},
	{regexp.MustCompile(`(?:No filter named|No test named|Could not load) ['"]([\w.]+)['"]`), "no filter or test is named '%s'"},
	{regexp.MustCompile(`lookup plugin [('"]([\w.]+)[)'"] (?:was )?not found`), "the lookup plugin '%s' was not found"},
	{regexp.MustCompile(`The requested handler '([^'\n]+)' was not found`), "the handler '%s' was not found"},
	{regexp.MustCompile(`Could not find or access '([\w./-]+)'`), "the file '%s' was not found"},
	{regexp.MustCompile(`'(\w+)' is not a valid attribute for a`), "'%s' is not a keyword here"},
}

var (
	missingAttribute = regexp.MustCompile(`has no attribute '([\w-]+)'`)
	// ansibleExcerpt starts the part of a message that quotes the playbook.
	ansibleExcerpt = regexp.MustCompile(`(?s)\s*The error appears to be in.*`)
)

// ansibleReason makes an error from the bundle in dir fit to store: it keeps
// the name of what is missing, and hides values.
func ansibleReason(message string, values []string, dir string) string {
	message = ansibleExcerpt.ReplaceAllString(message, "")
	for _, missing := range missingNames {
		if match := missing.pattern.FindStringSubmatch(message); match != nil && !slices.Contains(values, match[1]) {
			return fmt.Sprintf(missing.says, match[1])
		}
	}
	if match := missingAttribute.FindStringSubmatch(message); match != nil && spellsAttribute(dir, match[1]) {
		return fmt.Sprintf("undefined variable: no attribute '%s'", match[1])
	}
	return withoutValues(message, values)
}

// spellsAttribute tells users.admin, where admin is a name, from users[token], where it is a value.
func spellsAttribute(dir, name string) (found bool) {
	use := regexp.MustCompile(`[\w\])](\.` + name + `\b|\[['"]` + name + `['"]\])`)
	folder := os.DirFS(dir)
	_ = fs.WalkDir(folder, ".", func(file string, _ fs.DirEntry, _ error) error { // What cannot be read spells nothing.
		if slices.Contains([]string{".yml", ".yaml", ".j2"}, path.Ext(file)) {
			if source, _ := fs.ReadFile(folder, file); use.Match(source) {
				found = true
				return fs.SkipAll
			}
		}
		return nil
	})
	return found
}
