// Package manifest reads objects from files, folders and standard input, and
// traces every mistake, its own or the server's, to a file, line and field.
package manifest

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Document is one object and where it came from.
type Document struct {
	// Object is defaulted and valid.
	Object v1.Object
	// JSON is the object as it was written, without defaults.
	JSON []byte
	File string

	lines map[string]int
	// origins has the --set behind each path that one gave.
	origins map[string]string
}

// Set is everything that one command read.
type Set struct {
	Documents []*Document
	Warnings  []string
}

// Problem is one mistake. Line and Field are empty when they do not apply.
type Problem struct {
	File    string
	Line    int
	Field   string
	Message string
}

func (p Problem) Error() string {
	place := p.File
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
	}
	parts := slices.DeleteFunc([]string{place, p.Field, p.Message}, func(s string) bool { return s == "" })
	return strings.Join(parts, ": ")
}

// Problems is every mistake that was found.
type Problems []Problem

func (ps Problems) Error() string {
	const shown = 200
	lines := each.Map(ps[:min(len(ps), shown)], Problem.Error)
	if len(ps) > shown {
		lines = append(lines, fmt.Sprintf("and %d more", len(ps)-shown))
	}
	return strings.Join(lines, "\n")
}

// dotted gives list indexes and map keys the form of fields, as the line index has them.
var dotted = strings.NewReplacer("[", ".", "]", "")

// Problem places a message at a field, or else at the nearest enclosing field that was written.
func (d *Document) Problem(field, message string) Problem {
	if before, _, ok := strings.Cut(field, ".providerSpec"); ok && d.lines[before+".providerSpec"] == 0 && d.lines[before+".providerConfig"] > 0 {
		field = strings.Replace(field, ".providerSpec", ".providerConfig", 1)
	}
	key := dotted.Replace(field)
	for set := key; set != ""; set = set[:max(0, strings.LastIndexByte(set, '.'))] {
		if place := d.origins[set]; place != "" {
			return Problem{File: "--set " + place, Field: field, Message: message}
		}
	}
	for key != "" && d.lines[key] == 0 {
		key = key[:max(0, strings.LastIndexByte(key, '.'))]
	}
	return Problem{File: d.File, Line: d.lines[key], Field: field, Message: message}
}

// Folder is one folder that a ConfigBundle packs.
type Folder struct {
	// Name is its name in the bundle, and is empty for the bundle's own folder.
	Name string
	Dir  string
	// Field is where the manifest names it.
	Field string
}

// Folders returns what a ConfigBundle packs: its own folder, then those that it includes. It is empty if d packs nothing.
func (d *Document) Folders() []Folder {
	b, ok := d.Object.(*v1.ConfigBundle)
	if !ok || b.Spec.Path == "" {
		return nil
	}
	folders := []Folder{{Dir: d.beside(b.Spec.Path), Field: "spec.path"}}
	for _, name := range slices.Sorted(maps.Keys(b.Spec.Include)) {
		folders = append(folders, Folder{name, d.beside(b.Spec.Include[name]), "spec.include[" + name + "]"})
	}
	return folders
}

func (d *Document) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.File), filepath.FromSlash(path))
}

var itemField = regexp.MustCompile(`^items\[(\d+)\]\.?(.*)$`)

// Locate turns a server's refusal of s into Problems. It returns any other error as it is.
func (s *Set) Locate(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Details == nil {
		return err
	}
	var problems Problems
	located := false
	for _, cause := range status.ErrStatus.Details.Causes {
		problem := Problem{Field: cause.Field, Message: cause.Message}
		if match := itemField.FindStringSubmatch(cause.Field); match != nil {
			if i, err := strconv.Atoi(match[1]); err == nil && i < len(s.Documents) {
				problem, located = s.Documents[i].Problem(match[2], cause.Message), true
			}
		}
		problems = append(problems, problem)
	}
	if !located {
		return err
	}
	return problems
}

// Refs names the objects, in the order in which they were read.
func (s *Set) Refs() []v1.Ref {
	return each.Map(s.Documents, func(d *Document) v1.Ref { return v1.RefOf(d.Object) })
}
