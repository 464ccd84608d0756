package manifest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/skein-fleet/skein/cli/internal/envfile"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	namePattern = `[A-Za-z_][-A-Za-z0-9_.]*`
	nameRule    = "a variable's name is letters, digits, '_', '-' and '.', and starts with a letter or '_'"
)

var variableName = regexp.MustCompile(`^` + namePattern + `$`)

// Variables are what --var and --var-file gave. No message of theirs quotes a value, which may be a Secret's.
type Variables struct {
	values map[string]string
	used   map[string]bool
	// typed names those that --var gave.
	typed []string
	files []os.FileInfo
}

// ReadVariables takes the files in order, and then each NAME=VALUE. The last value of a name wins.
// It returns nil if there are neither.
func ReadVariables(files, args []string) (*Variables, error) {
	if len(files)+len(args) == 0 {
		return nil, nil
	}
	v := &Variables{values: map[string]string{}, used: map[string]bool{}}
	for _, file := range files {
		if err := v.readFile(file); err != nil {
			return nil, Problems{problemIn(file, err)}
		}
	}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		switch {
		case !ok:
			return nil, errors.New("--var needs NAME=VALUE, such as version=1.4.2")
		case !variableName.MatchString(name):
			return nil, errors.New("--var: " + nameRule)
		case !utf8.ValidString(value):
			return nil, fmt.Errorf("--var %s: the value is not UTF-8 text; put other bytes in a Secret, with `skein create secret --from-file`", name)
		}
		v.values[name], v.typed = value, append(v.typed, name)
	}
	return v, nil
}

func (v *Variables) readFile(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil {
		v.files = append(v.files, info)
	}
	data, err := io.ReadAll(io.LimitReader(f, v1.MaxObjectBytes+1))
	if err != nil {
		return err
	}
	if len(data) > v1.MaxObjectBytes {
		return errors.New("a file of variables has at most 1 MiB; put large files in a ConfigBundle")
	}
	read := envfile.Parse
	if hasManifestExtension(name) {
		read = mappingEntries
	}
	entries, err := read(data)
	if bad, ok := errors.AsType[*envfile.Error](err); ok {
		return Problem{Line: bad.Line, Message: bad.Cause}
	}
	for _, e := range entries {
		if !variableName.MatchString(e.Name) {
			return Problem{Line: e.Line, Message: nameRule}
		}
		v.values[e.Name] = e.Value
	}
	return err
}

// mappingEntries reads YAML or JSON. A value is kept as it is spelt, so 1.10 stays 1.10.
func mappingEntries(data []byte) (list []envfile.Entry, err error) {
	if data, err = text.Decode(data); err != nil {
		return nil, err
	}
	roots, problem := parse(data)
	switch {
	case problem != nil:
		return nil, *problem
	case len(roots) == 0:
		return nil, nil
	case len(roots) > 1:
		return nil, Problem{Line: roots[1].Line, Message: "a file of variables is one document; give each in a --var-file of its own"}
	case roots[0].Kind != yaml.MappingNode:
		return nil, Problem{Line: roots[0].Line, Message: "write each variable as name: value; for NAME=VALUE lines, end the file's name in .env"}
	}
	content, err := entries(roots[0])
	first := map[string]int{}
	for pair := range slices.Chunk(content, 2) {
		key, value := pair[0], pair[1]
		var cause string
		switch tag := value.ShortTag(); {
		case !variableName.MatchString(key.Value):
			return nil, Problem{Line: key.Line, Message: nameRule}
		case first[key.Value] > 0:
			cause = fmt.Sprintf("is already given on line %d; keep one", first[key.Value])
		case value.Kind != yaml.ScalarNode:
			cause = "must be one plain value, not a list or an object; if it is text, put it in quotes"
		case tag == "!!null":
			cause = `has no value; give one, or "" for empty text`
		case !strings.HasPrefix(tag, "!!"):
			cause = "starts with !, which YAML reads as a tag; put the value in quotes"
		}
		if cause != "" {
			return nil, Problem{Line: key.Line, Message: key.Value + " " + cause}
		}
		first[key.Value] = key.Line
		list = append(list, envfile.Entry{Name: key.Value, Value: value.Value, Line: key.Line})
	}
	return list, err
}

func hasManifestExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// cameFrom reports whether a file gave variables, and so is no manifest. V may be nil.
func (v *Variables) cameFrom(file string) bool {
	if v == nil {
		return false
	}
	info, err := os.Stat(file)
	return err == nil && slices.ContainsFunc(v.files, func(given os.FileInfo) bool { return os.SameFile(given, info) })
}

// unused warns of each --var that changed nothing, since a misspelt one would leave a file's value in force. V may be nil.
func (v *Variables) unused() (warnings []string) {
	if v == nil {
		return nil
	}
	for _, name := range v.typed {
		if !v.used[name] {
			warnings = append(warnings, fmt.Sprintf("--var %s changes nothing, since no manifest has ${{ %[1]s }}%s", name, text.Suggest(name, slices.Sorted(maps.Keys(v.used)))))
		}
	}
	return warnings
}
